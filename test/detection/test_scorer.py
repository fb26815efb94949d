"""Detection on a device whose tensors have shapes and no values.

Whatever would make a GPU wait for the host fails there, as does a tensor left on the CPU.
"""

import pytest
import torch
from painted import cell, picture

from fewshot_detection_ros import ObjectDetector
from fewshot_detection_ros.detection.scorer import Crops, Scorer
from fewshot_detection_ros.perception.appearance import BINS
from fewshot_detection_ros.perception.crops import SIDE
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.runtime import Runtime

META = torch.device("meta")


@pytest.mark.parametrize("head", ["falkon", "reweighting"])
def test_nothing_between_the_two_copies_reads_a_value(head, tiny_settings, tmp_path, monkeypatch):
    taught = ObjectDetector(tmp_path, head=head, **vars(tiny_settings))
    for label in ("mug", "ball"):
        taught.teach([picture(n, **{label: 7}) for n in range(3)], label, [cell(7)] * 3)
    taught.correct(picture(0, book=3), "mug", cell(3))
    model = taught._learner.model()

    monkeypatch.setattr(Runtime, "choose", lambda _: Runtime(META, "fp16"))
    networks = Networks.load(tiny_settings)
    for read, value in (("__float__", 0.9), ("__bool__", True)):  # loading reads σ and a switch
        monkeypatch.setattr(torch.Tensor, read, lambda _, value=value: value)
    judge = Scorer(model, networks.layout, META)
    monkeypatch.undo()

    with torch.no_grad():
        pictures = torch.empty(1, 480, 640, 3, dtype=torch.uint8, device=META)
        (regions,) = networks.replayed_regions(pictures)
        listed = judge.shortlist(regions)
        squares = torch.empty(5, SIDE, SIDE, 3, dtype=torch.uint8, device=META)
        crops = Crops(
            features=networks.replayed_features(squares, torch.empty(5, 4, device=META)),
            colours=torch.empty(5, BINS, device=META),
            tints=torch.empty(5, 3, device=META),
        )
        found, scores, terms = judge.verdicts(judge.candidates(regions, listed, crops, 480, 640))
    assert found.boxes_xyxy.shape == (len(scores), 4)
    assert all(each.is_meta for each in (scores, *terms.values(), *found.signals.values()))
