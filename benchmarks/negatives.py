"""The FALKON paper's comparisons: ways to choose negatives against SGD, and the centres.

Every row trains on the same examples, and is scored on the head's own ranking.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.common import table
from benchmarks.suites import frames, mean_percent, networks
from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.core.settings import HeadSettings
from fewshot_detection_ros.core.tensors import nms
from fewshot_detection_ros.detection.candidates import MOST_BOXES, SAME_OBJECT, best_regions
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.heads.falkon import bootstrap, classifier
from fewshot_detection_ros.heads.falkon.classifier import Classifier
from fewshot_detection_ros.heads.falkon.head import FalkonHead, fit_refinement
from fewshot_detection_ros.heads.falkon.metric import class_similarities
from fewshot_detection_ros.heads.interface import Examples, Head, apply_offsets
from fewshot_detection_ros.perception.regions import Regions
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.train import examples_in

SEVEN = ("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car")
CENTRES = (30, 100, 300, 800)
OBJECTNESS_POWER = 0.2


class Task:
    def __init__(self, lesson: Iterator[Frame], test: Sequence[Frame], metric: str) -> None:
        self.examples, self.labels = examples_in(lesson, networks())
        self.test, self.metric = list(test), metric
        self.regions = [networks()(frame.image_rgb) for frame in self.test]

    def run(self, train: Callable[[Examples], Head]) -> tuple[float, float]:
        """mAP, and seconds of training."""
        start = time.perf_counter()
        head = train(self.examples)
        seconds = time.perf_counter() - start
        found = [self.ranked(head, regions) for regions in self.regions]
        precisions = getattr(average_precisions(self.test, found), self.metric)
        return mean_percent(precisions[label] for label in self.labels), seconds

    @torch.no_grad()
    def ranked(self, head: Head, regions: Regions) -> Detections:
        """With no crops and no calibrator, which was fitted for one of the rows."""
        weighted = head.scores(regions.features, regions.objectness)
        weighted *= regions.objectness.sigmoid()[:, None] ** OBJECTNESS_POWER
        rows, names = best_regions(weighted, regions.boxes_xyxy)
        rows, classes = rows.repeat_interleave(names.shape[1]), names.flatten()
        offsets = head.offsets(regions.features[rows], classes)
        boxes_xyxy, scores = (
            apply_offsets(regions.boxes_xyxy[rows], offsets),
            weighted[rows, classes],
        )
        found = Detections.of(boxes_xyxy, [self.labels[index] for index in classes], scores)
        return found[nms(boxes_xyxy, scores, SAME_OBJECT, classes)[:MOST_BOXES].numpy()]


def main() -> None:
    seven = (only_seven(frame) for frame in frames("voc2007/ImageSets/Main/train_7class.txt"))
    tasks = (
        Task(seven, frames("voc2007/test.json"), "voc07"),
        Task(iter(frames("clutter/teach.json")), frames("clutter/test.json"), "ap50"),
    )
    methods = {
        "Last layers by SGD": LastLayers.train,
        "Random BKG (6000)": falkon(bootstrap.random_background),
        "Mini-Bootstrap 3 × 2500 (the default)": falkon(bootstrap.mini_bootstrap),
        "Mini-Bootstrap 10 × 1200": falkon(
            partial(bootstrap.mini_bootstrap, iterations=10, batch=1200)
        ),
        "Full Bootstrap": falkon(bootstrap.full_bootstrap),
        "The default, σ and λ by hold-out": partial(
            FalkonHead.train, settings=HeadSettings(hold_out=True)
        ),
    }
    table(
        "Choosing negatives",
        ["", "7 classes: mAP", "seconds", "`clutter`: mAP50", "seconds"],
        (
            [name, *(x for task in tasks for x in task.run(train))]
            for name, train in methods.items()
        ),
    )
    table(
        "mAP against M, with Random BKG",
        ["Task", "Centres", *map(str, CENTRES)],
        (
            [name, choose.__name__]
            + [task.run(falkon(bootstrap.random_background, m, choose))[0] for m in CENTRES]
            for name, task in zip(("7 classes", "`clutter`"), tasks, strict=True)
            for choose in (classifier.rebalanced, classifier.uniform)
        ),
    )


def only_seven(frame: Frame) -> Frame:
    return replace(frame, objects=frame.objects[np.isin(frame.objects.labels, SEVEN)])


def falkon(strategy, count=HeadSettings.centres, choose=classifier.rebalanced):
    def classifier(similarity: float) -> Classifier:
        return replace(Classifier.suited_to(similarity, count), choose_centres=choose)

    return partial(FalkonHead.fit, classifier=classifier, strategy=strategy)


@dataclass
class LastLayers:
    """Faster R-CNN's way: a hidden layer and a softmax with a background class, 1 positive in 4."""

    layers: nn.Module
    refinement: Tensor

    @classmethod
    def train(cls, examples: Examples, steps: int = 3000) -> "LastLayers":
        torch.manual_seed(0)
        on, off = examples.positives, examples.negatives[examples.negatives.against.all(dim=1)]
        layers = nn.Sequential(
            nn.Linear(examples.layout.channels, 512),
            nn.ReLU(),
            nn.Linear(512, examples.classes + 1),
        ).to(on.features.device)
        optimiser = torch.optim.SGD(layers.parameters(), 0.1, momentum=0.9, weight_decay=1e-4)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for _ in range(steps):
            some, others = on[torch.randint(len(on), (32,))], off[torch.randint(len(off), (96,))]
            classes = torch.cat([some.classes, some.classes.new_full((96,), examples.classes)])
            optimiser.zero_grad()
            logits = layers(torch.cat([some.features, others.features]))
            nn.functional.cross_entropy(logits, classes).backward()
            optimiser.step()
            schedule.step()
        return cls(layers, fit_refinement(examples, class_similarities(on, examples.layout)))

    def scores(self, features: Tensor, objectness: Tensor) -> Tensor:
        return self.layers(features).softmax(dim=1)[:, :-1]

    offsets = FalkonHead.offsets


if __name__ == "__main__":
    main()
