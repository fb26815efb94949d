"""Networks that see painted squares, so that each rule of teaching can be seen at work."""

import cv2
import numpy as np
import torch
from torch.nn.functional import normalize

from fewshot_detection_ros.core.boxes import Detections, iou
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.memory.model import Model
from fewshot_detection_ros.perception.regions import FeatureBlock, Layout, Regions
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame

CELL, COLUMNS, ROWS = 32, 6, 4
PAINTS = {
    "mug": (220, 40, 40),
    "ball": (40, 200, 40),
    "book": (40, 40, 220),
    "twin": (220, 40, 40),
    "other mug": (226, 46, 40),
    "stranger": (220, 220, 40),
    "hand": (230, 180, 150),
}


def cell(index):
    x, y = index % COLUMNS * CELL, index // COLUMNS * CELL
    return [x, y, x + CELL, y + CELL]


class PaintedNetworks:
    """A region for each cell of a grid, whose feature follows its colour, with some noise."""

    batch = 2
    layout = Layout((FeatureBlock(name="paint", channels=128, initial_weight=3.0),))

    def __init__(self, identity="painted", device="cpu"):
        self.identity, self.device, self.passes = identity, torch.device(device), 0
        self.waves = torch.randn(3, 128, generator=torch.Generator().manual_seed(0)) / 30

    def feature(self, rgb):
        return normalize((torch.as_tensor(rgb).float() @ self.waves + torch.arange(128)).cos())

    def __call__(self, image_rgb):
        self.passes += 1
        means = cv2.resize(image_rgb, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA).reshape(-1, 3)
        chance = torch.Generator().manual_seed(int(image_rgb.sum()))
        features = self.feature(means) + 0.03 * torch.randn(len(means), 128, generator=chance)
        boxes_xyxy = torch.tensor([cell(index) for index in range(len(means))]).float()
        regions = Regions(boxes_xyxy, torch.zeros(len(means)), normalize(features))
        return regions.to(self.device)

    def describe(self, images_rgb):
        return [self(image_rgb) for image_rgb in images_rgb]

    def describe_crops(self, boxed):
        corners = [(image, *box.astype(int).clip(0)) for image, box in boxed]
        means = [cv2.mean(image[y1:y2, x1:x2])[:3] for image, x1, y1, x2, y2 in corners]
        return self.feature(np.reshape(means, (-1, 3))).to(self.device)

    def hand_scores(self, regions):
        return (regions.features.cpu() @ self.feature([PAINTS["hand"]])[0] - 0.6) / 2


def picture(seed, **cells):
    greys = np.linspace(20, 160, ROWS * COLUMNS).reshape(ROWS, COLUMNS, 1).repeat(3, axis=2)
    image = greys.repeat(CELL, axis=0).repeat(CELL, axis=1)
    for name, index in cells.items():
        x1, y1, x2, y2 = cell(index)
        image[y1:y2, x1:x2] = PAINTS[name.replace("_", " ")]
    grain = np.random.default_rng(seed).normal(0, 8, image.shape)
    return (image + grain).clip(0, 255).astype(np.uint8)


def lesson(label, frames=8, box=None, **others):
    return [
        Frame(picture(seed, **{label: 7}, **others), Detections.of(box or cell(7), [label]))
        for seed in range(frames)
    ]


def teach(learner, frames):
    return learner.apply(Teach(frames))


def seen(learner, **cells):
    model = Model.from_bytes(learner.model().to_bytes())
    found = Detector(learner.networks, model).detect(picture(999, **cells))
    grid = np.array([cell(index) for index in range(ROWS * COLUMNS)], np.float32)
    return sorted(zip(found.labels, iou(found.boxes_xyxy, grid).argmax(axis=1), strict=True))
