"""Teaching and detecting on a GPU. The networks have random weights, so nothing is downloaded."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest
import skimage.data
import torch
import transformers
from painted import PaintedNetworks, cell, lesson, picture, seen, teach
from torch.nn.functional import cosine_similarity

from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.database import Memory
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.cuda_graph import WARMUP_CALLS, CudaGraph
from fewshot_detection_ros.perception.networks.sam import Segmenter
from fewshot_detection_ros.service.edits import Retrain
from fewshot_detection_ros.service.learner import Learner
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")

COFFEE, CUP = skimage.data.coffee(), [170, 20, 410, 300]


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_regions_and_crops_are_those_of_the_cpu(tiny_settings, precision):
    cpu = Networks.load(replace(tiny_settings, precision="fp32"))
    gpu = Networks.load(replace(tiny_settings, device="cuda", precision=precision))
    for image in (COFFEE, COFFEE[::-1], COFFEE[:100, :200]):
        ours, exact = gpu(image), cpu(image)
        apart, rows = torch.cdist(ours.boxes_xyxy.cpu(), exact.boxes_xyxy).min(dim=1)
        assert apart.max() < 1
        assert cosine_similarity(ours.features.cpu(), exact.features[rows]).min() > 0.99
        boxed = [(image, box) for box in exact.boxes_xyxy[:5].numpy()]
        crops = gpu.describe_crops(boxed).cpu(), cpu.describe_crops(boxed)
        assert cosine_similarity(*crops).min() > 0.99


def test_what_one_device_was_taught_the_other_finds_and_adds_to(tmp_path):
    gpu, cpu = (
        Learner(Memory(tmp_path), PaintedNetworks(device=device)) for device in ("cuda", "cpu")
    )
    teach(gpu, lesson("mug"))
    assert seen(cpu, mug=1, stranger=3) == [("mug", 1)]
    teach(cpu, lesson("ball"))
    assert seen(gpu, mug=1, ball=2, stranger=3) == [("ball", 2), ("mug", 1)]


def test_a_memory_is_taught_corrected_and_edited(tiny_settings, tmp_path):
    detector = ObjectDetector(tmp_path, **vars(replace(tiny_settings, device="auto")))
    detector.teach([COFFEE, COFFEE[:, ::-1]], "cup", [CUP, CUP])
    detector.teach([picture(seed, mug=7) for seed in range(3)], "mug", [cell(7)] * 3)
    detector.correct(COFFEE, "mug", CUP)
    detector.correct(skimage.data.astronaut())
    detector.forget("mug")
    assert set(detector.detect(COFFEE, threshold=0).labels) == {"cup"}
    assert torch.cuda.memory_allocated() > 0


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
def test_a_stream_is_replayed_and_detected_as_on_the_cpu(tiny_settings, calibrated, tmp_path, head):
    cpu, gpu = (
        Networks.load(replace(tiny_settings, device=device, precision="fp32"))
        for device in ("cpu", "cuda")
    )
    learner = Learner(Memory(tmp_path), gpu, head, HeadSettings(calibration=calibrated))
    teach(learner, lesson("mug") + lesson("ball"))
    learner.apply(Teach([Frame(picture(0, book=3))], correction=True))
    exact, ours = (Detector(networks, learner.model()) for networks in (cpu, gpu))
    for seed in range(12):
        image = picture(seed, mug=seed, book=20)
        found, expected = (each.detect(image, threshold=0) for each in (ours, exact))
        np.testing.assert_allclose(found.scores[:5], expected.scores[:5], atol=0.01)
    for step in (gpu.regions_graph, gpu.crops_graph):
        assert step.captures
        assert all(step.captures.values())


def test_a_function_that_cannot_be_captured_is_run_as_it_is():
    scaled = CudaGraph(lambda x: [x * x.sum().item()])
    calls = range(WARMUP_CALLS + 2)
    results = [scaled(torch.full((2,), n, device="cuda"))[0].tolist() for n in calls]
    assert results == [[2 * n * n] * 2 for n in calls]
    assert list(scaled.captures.values()) == [None]


def test_the_model_is_replaced_while_two_cameras_detect(tiny_settings, calibrated, tmp_path):
    def watch(image):
        results = []
        while not finished.is_set() or len(results) < 2 * WARMUP_CALLS:
            results.append(in_use[0].detect(image, threshold=0).scores[:5])
        return results

    settings = replace(tiny_settings, device="cuda", precision="fp32")
    learner = Learner(Memory(tmp_path), settings, settings=HeadSettings(calibration=calibrated))
    teach(learner, lesson("mug") + lesson("ball"))
    model = learner.model()
    on_the_cpu = Detector(Networks.load(replace(settings, device="cpu")), model)
    images = [picture(1, mug=3), picture(2, ball=9).repeat(2, axis=0).repeat(2, axis=1)]
    in_use, finished = [Detector(learner.networks, model)], Event()
    with ThreadPoolExecutor(2) as cameras:
        watching = [cameras.submit(watch, image) for image in images]
        try:
            for _ in range(20):
                learner.apply(Retrain())
                in_use[0] = Detector(learner.networks, model)
                gc.collect()
                torch.cuda.empty_cache()  # a workspace that was freed would now be gone
        finally:
            finished.set()
    for image, camera in zip(images, watching, strict=True):
        expected = on_the_cpu.detect(image, threshold=0).scores[:5]
        for scores in camera.result():
            np.testing.assert_allclose(scores, expected, atol=0.01)
    assert all(learner.networks.regions_graph.captures.values())


def test_detecting_goes_on_while_another_thread_teaches(tiny_settings, tmp_path):
    settings = vars(replace(tiny_settings, device="cuda"))
    detector, teacher = (ObjectDetector(tmp_path / name, **settings) for name in "ab")
    detector.teach(COFFEE, "cup", CUP)
    alone = detector.detect(COFFEE, threshold=0)
    with ThreadPoolExecutor() as threads:
        pictures = [picture(seed, mug=7) for seed in range(40)]
        teaching = threads.submit(teacher.teach, pictures, "mug", [cell(7)] * 40)
        while not teaching.done():
            meanwhile = detector.detect(COFFEE, threshold=0)
            np.testing.assert_allclose(meanwhile.scores, alone.scores, atol=1e-4)
    assert teaching.result().frames_used > 0


def test_cameras_that_ask_together_each_get_their_own_picture_s_regions(tiny_settings):
    gpu = Networks.load(replace(tiny_settings, device="cuda", precision="fp32"))
    images = [np.roll(COFFEE, 50 * n, axis=1) for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        for image, together in zip(images, list(threads.map(gpu, images)), strict=True):
            torch.testing.assert_close(
                together.objectness, gpu(image).objectness, atol=0.01, rtol=0
            )


def test_masks_are_those_of_the_cpu(tmp_path):
    torch.manual_seed(0)
    transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(tmp_path)
    found = Detections.of([CUP, [30, 200, 150, 380]], ["cup", "table"])
    ours, exact = (
        Segmenter(str(tmp_path), torch.device(device)).masked(COFFEE, found).masks
        for device in ("cuda", "cpu")
    )
    assert (ours ^ exact).sum() < 0.02 * exact.sum()
