"""What a lab might do instead: stock OWL-ViT, or matching masked DINOv2 crops to the taught views.

A baseline's threshold for a suite is the one that gives the best mean F1 on the other suites.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import table
from benchmarks.left_out import without
from benchmarks.stock import Stock, queries
from benchmarks.suites import SUITES, detections, networks, suite, taught
from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.settings import DetectionSettings
from fewshot_detection_ros.core.tensors import nms
from fewshot_detection_ros.detection.candidates import MOST_BOXES, SAME_OBJECT
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.evaluation.tally import Tally
from fewshot_detection_ros.evaluation.trials import thinned
from fewshot_detection_ros.perception.crops import GREY
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.augmentation import GROUND_SIDE, OBJECT_SIDE, cut_out

PICTURES, REGIONS, VIEWS = 20, 30, 12
METHODS = ("Ours", "OWL-ViT, one example", "OWL-ViT, a phrase", "Nearest masked crop")


class Result:
    """One method's detections on one suite."""

    def __init__(self, test: list[Frame], found: Sequence[Detections], labels: list[str]) -> None:
        self.test, self.found, self.labels = test, found, labels

    def map50(self) -> float:
        precisions = average_precisions(self.test, self.found).ap50
        return 100 * fmean(precisions[label] for label in self.labels if label in precisions)

    def f1(self, threshold: float) -> float:
        tally = Tally()
        for frame, found in zip(self.test, self.found, strict=True):
            tally.add(frame, found[found.scores >= threshold])
        return 100 * (tally.decisions(*self.labels).f1 or 0)


@torch.no_grad()
def main() -> None:
    stock = Stock()
    ours, *baselines = zip(*(results(name, stock) for name in SUITES), strict=True)
    columns = [[(each.map50(), each.f1(DetectionSettings.threshold)) for each in ours]]
    columns += [list(left_out_figures(each)) for each in baselines]
    figures = np.array(columns).transpose(1, 0, 2)
    rows = zip([*SUITES, "Mean"], [*figures, figures.mean(axis=0)], strict=True)
    table(
        f"mAP50 and F1, on up to {PICTURES} pictures a suite",
        ["Suite", *METHODS],
        ([name, *(f"{ap:.0f}, {f1:.0f}" for ap, f1 in row)] for name, row in rows),
    )


def results(name: str, stock: Stock) -> list[Result]:
    teach, test = suite(name).teach, thinned(suite(name).test, PICTURES)
    labels, asked = queries(stock, name)
    by_method = [
        detections(taught(teach, settings=without(name)), test),
        *zip(*(stock.detect(frame, asked, labels) for frame in test), strict=True),
        nearest_crops(list(teach), test, labels),
    ]
    return [Result(test, found, labels) for found in by_method]


def left_out_figures(by_suite: Sequence[Result]) -> Iterator[tuple[float, float]]:
    scores = np.concatenate([found.scores for each in by_suite for found in each.found])
    thresholds = np.quantile(scores, 1 - np.geomspace(0.002, 0.5, 30))
    f1s = np.array([[each.f1(threshold) for threshold in thresholds] for each in by_suite])
    for each, own in zip(by_suite, f1s, strict=True):
        yield each.map50(), own[(f1s.sum(axis=0) - own).argmax()]


def nearest_crops(teach: list[Frame], test: list[Frame], labels: list[str]) -> list[Detections]:
    views = []
    for label in labels:
        shown = thinned([frame for frame in teach if label in frame.objects.labels], VIEWS)
        boxes = [(f.image_rgb, f.objects.boxes_xyxy[f.objects.labels == label][:1]) for f in shown]
        views.append(torch.cat([masked_crops(*each) for each in boxes]))
    found = []
    for frame in test:
        regions = networks()(frame.image_rgb)
        boxes_xyxy = regions.boxes_xyxy[nms(regions.boxes_xyxy, regions.objectness, 0.7)[:REGIONS]]
        crops = masked_crops(frame.image_rgb, boxes_xyxy.numpy())
        scores, classes = torch.stack([(crops @ each.T).amax(dim=1) for each in views]).max(dim=0)
        named = Detections.of(boxes_xyxy, [labels[index] for index in classes], scores)
        found.append(named[nms(boxes_xyxy, scores, SAME_OBJECT, classes)[:MOST_BOXES].numpy()])
    return found


def masked_crops(image_rgb: Array, boxes_xyxy: Array) -> Tensor:
    boxed = []
    for box_xyxy in boxes_xyxy:
        square_rgb, mask = cut_out(image_rgb, box_xyxy)
        size = box_xyxy[2:] - box_xyxy[:2]
        corners = (GROUND_SIDE + np.outer([-1, 1], size / size.max() * OBJECT_SIDE)) / 2
        boxed.append((np.where(mask[..., None] > 0.5, square_rgb, np.uint8(GREY)), corners.ravel()))
    return networks().describe_crops(boxed)


if __name__ == "__main__":
    main()
