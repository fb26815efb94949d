import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import huggingface_hub
import numpy as np
import pytest
import skimage.data
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from torch.nn.functional import normalize
from torchvision.ops import box_convert, box_iou

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.heads.reweighting.episodes import SHIPPED
from fewshot_detection_ros.perception.crops import colours, sharpness, tint
from fewshot_detection_ros.perception.networks import Networks, checkpoint, dinov2, hardware, owlvit
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.perception.regions import pack, unpack

EXACT = Runtime(torch.device("cpu"), "fp32")
COFFEE = skimage.data.coffee()


def standardised(pixels, module):
    mean, std = (
        torch.tensor(values)[:, None, None] for values in (module.MEAN_RGB, module.STD_RGB)
    )
    return (pixels - mean) / std


@torch.no_grad()
def test_owlvit_is_that_of_transformers(tiny_settings):
    name, pixels = tiny_settings.region_network, torch.rand(1, 3, 256, 256)
    boxes, embeddings, _ = owlvit.OwlVit(Checkpoint(name, "owlvit"), EXACT)(pixels, 64)
    theirs = transformers.OwlViTForObjectDetection.from_pretrained(name)
    feature_map = theirs.image_embedder(standardised(pixels, owlvit))[0]
    features = feature_map.flatten(1, 2)
    cosines, rows = (embeddings[0] @ normalize(theirs.class_predictor(features)[1][0]).T).max(dim=1)
    their_boxes = box_convert(theirs.box_predictor(features, feature_map)[0], "cxcywh", "xyxy")
    assert cosines.min() > 0.9999
    torch.testing.assert_close(boxes[0], their_boxes.clamp(0, 1)[rows], atol=1e-4, rtol=0)


def test_a_config_may_leave_out_what_transformers_takes_for_granted(tiny_settings, tmp_path):
    usual = transformers.OwlViTVisionConfig().to_dict()
    assert usual.items() >= owlvit.DEFAULT_CONFIG.items()
    folder = shutil.copytree(tiny_settings.region_network, tmp_path / "owlvit")
    config = json.loads((folder / "config.json").read_text())
    vision = {name: x for name, x in config["vision_config"].items() if x != usual.get(name)}
    (folder / "config.json").write_text(json.dumps(config | {"vision_config": vision}))
    terse = Networks.load(replace(tiny_settings, region_network=str(folder)))
    torch.testing.assert_close(vars(terse(COFFEE)), vars(Networks.load(tiny_settings)(COFFEE)))


@torch.no_grad()
def test_dinov2_is_that_of_transformers():
    checkpoint = Checkpoint(NetworkSettings.detail_network, "dinov2")
    pixels = torch.tensor(COFFEE[:336, :448]).permute(2, 0, 1)[None] / 255
    ours = dinov2.DinoV2(checkpoint, EXACT)(pixels)[0, 1].flatten(0, 1)
    theirs = transformers.Dinov2Model.from_pretrained(checkpoint.folder)
    patches = theirs(standardised(pixels, dinov2)).last_hidden_state[0, 1:]
    assert (ours * normalize(patches)).sum(dim=1).min() > 0.999


def assert_agree(first, second):
    overlaps, rows = box_iou(first.boxes_xyxy[:5].cpu(), second.boxes_xyxy.cpu()).max(dim=1)
    assert overlaps.median() > 0.9
    assert (first.features[:5].cpu() * second.features.cpu()[rows]).sum(dim=1).median() > 0.97


def test_the_default_runtime_agrees_with_float32_on_the_cpu(networks):
    exact = Networks.load(NetworkSettings(device="cpu", precision="fp32"))
    assert exact.identity == networks.identity
    assert_agree(exact(COFFEE), networks(COFFEE))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_cuda_agrees_with_the_cpu(precision):
    on_gpu = Networks.load(NetworkSettings(device="cuda", precision=precision))
    assert_agree(
        Networks.load(NetworkSettings(device="cpu", precision="fp32"))(COFFEE), on_gpu(COFFEE)
    )


@pytest.mark.parametrize("shape", [(480, 640), (200, 320), (768, 768), (1, 1)], ids=str)
def test_opencv_enlarges_as_torch_does_on_a_gpu(shape):
    pixels = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0))
    theirs = torch.nn.functional.interpolate(pixels, (768, 768), mode="bicubic")
    ours = owlvit._square(pixels, 768).permute(0, 3, 1, 2)
    torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)


def test_the_shipped_base_weights_are_for_the_default_networks(networks):
    with safe_open(SHIPPED, "pt") as weights:
        assert networks.identity in weights.metadata()["about"]


def test_cached_networks_need_no_connection(networks, monkeypatch):
    for download in ("snapshot_download", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, download, None)
    assert Checkpoint(NetworkSettings.region_network, "owlvit").identity in networks.identity


def test_the_runtime_starts_no_telemetry(tmp_path):
    """Telemetry would begin by storing an identifier for this computer in the cache folder."""
    inherited = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    program = "import fewshot_detection_ros.perception.networks.onnx_encoder"
    environment = inherited | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert list(tmp_path.rglob(".onnxruntime")) == []


def test_a_batch_gives_what_its_pictures_give_alone(tiny_settings):
    exact = Networks.load(replace(tiny_settings, precision="fp32"))
    pictures = [COFFEE, COFFEE[::-1]]
    for together, picture in zip(exact.describe(pictures), pictures, strict=True):
        torch.testing.assert_close(together.features, exact(picture).features, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (2000, 3), (1080, 1920)], ids=str)
def test_any_size_gives_boxes_in_the_picture(tiny_networks, shape):
    regions = tiny_networks(np.zeros((*shape, 3), np.uint8))
    assert regions.features.isfinite().all()
    assert (regions.boxes_xyxy.cpu() <= torch.tensor(shape[::-1] * 2)).all()


def test_bad_settings_name_the_cause(tiny_settings, tmp_path):
    for change, cause in (
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "GPUs"),
        ({"precision": "fp16"}, "int8 or fp32"),
        ({"region_network": str(tmp_path)}, "config.json"),
        ({"region_network": "/no/such/folder"}, "not a folder"),
        ({"region_network": tiny_settings.detail_network}, "owlvit family"),
    ):
        with pytest.raises(FewshotError, match=cause):
            Networks.load(replace(tiny_settings, **change))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0, 30))
def test_packing_keeps_directions(seed, outlier):
    features = torch.randn(4, 300, generator=torch.Generator().manual_seed(seed))
    features[:, 0] += outlier
    assert (unpack(pack(features)) * normalize(features)).sum(dim=1).min() > 0.999


def test_colours_and_tint_survive_a_change_of_exposure():
    boxes_xyxy = np.array([[230, 90, 350, 170], [90, 220, 170, 330]], np.float32)  # drink, saucer
    darker, warmer = ((COFFEE * gains).astype(np.uint8) for gains in (0.6, (1.0, 0.85, 0.6)))
    match = colours(darker, boxes_xyxy) @ colours(COFFEE, boxes_xyxy).T
    assert match.diagonal().min() > 0.97 > 0.8 > match.flip(0).diagonal().max()
    assert tint(COFFEE).dist(tint(darker)) < 0.1 < 0.25 < tint(COFFEE).dist(tint(warmer))


def test_sharpness_sees_blur_and_not_exposure():
    box_xyxy = np.array([300, 200, 420, 330])
    sharp = sharpness(COFFEE, box_xyxy)
    assert sharpness(COFFEE // 2, box_xyxy) == pytest.approx(sharp, rel=0.05)
    assert (
        sharpness(skimage.filters.gaussian(COFFEE, 4, channel_axis=2) * 255, box_xyxy) < sharp / 2
    )


def test_a_checkpoint_without_a_tokenizer_is_refused(tiny_settings, tiny_networks, tmp_path):
    folder = shutil.copytree(tiny_settings.region_network, tmp_path / "owlvit")
    (folder / "vocab.json").unlink()
    with pytest.raises(FewshotError, match="no tokenizer"):
        Networks.load(replace(tiny_settings, region_network=str(folder)))


def test_the_default_networks_come_at_their_pinned_revisions(networks):
    for name in (NetworkSettings.region_network, NetworkSettings.detail_network):
        assert checkpoint.on_disk(name).name == checkpoint.REVISIONS[name]


@pytest.mark.parametrize(
    ("device", "hidden", "warned"), [("auto", None, 1), ("auto", "", 0), ("cpu", None, 0)]
)
def test_a_gpu_that_torch_cannot_use_is_a_warning(
    tiny_settings, monkeypatch, caplog, device, hidden, warned
):
    monkeypatch.setattr(hardware, "DRIVER_FILES", [__file__])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if hidden is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    loaded = Networks.load(replace(tiny_settings, device=device))
    assert len(loaded.warnings) == caplog.text.count("cannot use this computer's NVIDIA") == warned
