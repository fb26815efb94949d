"""SAM 2.1: from a box to the mask of what is in it.

It was trained on whole pictures of 1024 pixels, which take seconds on a CPU. Here it sees only the
part of the picture that holds the boxes, and at no more pixels than they need.
"""

import threading
from collections.abc import Iterator

import cv2
import numpy as np
import torch

from fewshot_detection_ros.core.boxes import Array, Detections, areas, centres, clip
from fewshot_detection_ros.core.errors import OutOfMemoryError, is_out_of_memory
from fewshot_detection_ros.core.masks import Mask
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.dinov2 import MEAN_RGB, STD_RGB

OBJECT_PX = 48  # across a typical object, as the network sees it
# The network's input has as many pixels as a square with a side between these:
MIN_SIDE_PX = 256
MAX_SIDE_PX = 448
SIDE_STEP_PX = 32
WINDOW_MARGIN = 0.6  # of the largest box, round them all
PROMPT_INSET = 0.03  # of a box, on each side: SAM fills a loose one with background
MAX_OVERHANG = 0.1  # of a box, by which its mask may stick out
MAX_BOXES_PER_PASS = 32


class Segmenter:
    def __init__(self, name: str, device: torch.device) -> None:
        self._network = Checkpoint(name, "sam2").load("Sam2Model").to(device).eval()
        self._device = device
        self._lock = threading.Lock()

    def masked(self, image_rgb: Array, found: Detections) -> Detections:
        masks = np.empty(len(found), object)
        boxes_xyxy = clip(found.boxes_xyxy, *image_rgb.shape[1::-1])
        try:
            for rows in _groups(boxes_xyxy, np.arange(len(found))):
                masks[rows] = list(self._segment(image_rgb, boxes_xyxy[rows]))
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise OutOfMemoryError(f"out of memory on {self._device} for masks") from error
            raise
        return found.with_masks(masks, image_rgb.shape)

    def _segment(self, image_rgb: Array, boxes_xyxy: Array) -> Iterator[Mask]:
        limits = image_rgb.shape[1::-1]
        start, end = _window(boxes_xyxy)
        start = start.clip(0, np.subtract(limits, 1))
        end = end.clip(start + 1, limits)
        window_rgb = image_rgb[start[1] : end[1], start[0] : end[0]]
        side = np.clip(_side_needed(boxes_xyxy), MIN_SIDE_PX, MAX_SIDE_PX)
        inner_xyxy = boxes_xyxy - np.tile(start, 2)
        inset = PROMPT_INSET * (inner_xyxy[:, 2:] - inner_xyxy[:, :2])
        shares_xyxy = (inner_xyxy + np.hstack([inset, -inset])) / np.tile(end - start, 2)
        all_logits = self._logits(window_rgb, shares_xyxy, side)
        for logits, box_xyxy in zip(all_logits, inner_xyxy, strict=True):
            overhang = MAX_OVERHANG * (box_xyxy[2:] - box_xyxy[:2]) + 1
            x1, y1 = np.floor(box_xyxy[:2] - overhang).clip(0).astype(int).tolist()
            x2, y2 = np.ceil(box_xyxy[2:] + overhang).astype(int).tolist()
            inside = cv2.resize(logits, window_rgb.shape[1::-1])[y1:y2, x1:x2] > 0
            yield Mask.of(inside, int(start[0]) + x1, int(start[1]) + y1)

    @torch.no_grad()
    def _logits(self, window_rgb: Array, shares_xyxy: Array, side: float) -> Array:
        """(N, rows, columns) mask logits, above zero on each box's object."""
        stretch = np.sqrt(np.clip(window_rgb.shape[1] / window_rgb.shape[0], 1 / 3, 3))
        width = SIDE_STEP_PX * round(side * stretch / SIDE_STEP_PX)
        height = SIDE_STEP_PX * round(side * (1 / stretch) / SIDE_STEP_PX)
        interpolation = cv2.INTER_AREA if window_rgb.shape[1] > width else cv2.INTER_LINEAR
        pixels = cv2.resize(window_rgb, (width, height), interpolation=interpolation) / 255
        standard = torch.tensor((pixels - MEAN_RGB) / STD_RGB, dtype=torch.float32)
        prompts = torch.tensor(shares_xyxy * side, dtype=torch.float32)
        network = self._network
        with self._lock:
            network.prompt_encoder.input_image_size = side
            network.prompt_encoder.image_embedding_size = height // 16, width // 16
            network.backbone_feature_sizes = [[height // s, width // s] for s in (4, 8, 16)]
            output = network(
                pixel_values=standard.permute(2, 0, 1)[None].to(self._device),
                input_boxes=prompts[None].to(self._device),
                multimask_output=False,
            )
        return np.asarray(output.pred_masks[0, :, 0].cpu())


def _window(boxes_xyxy: Array) -> tuple[Array, Array]:
    margin = WINDOW_MARGIN * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).max()
    start = boxes_xyxy[:, :2].min(axis=0) - margin
    end = boxes_xyxy[:, 2:].max(axis=0) + margin
    return np.floor(start).astype(int), np.ceil(end).astype(int)


def _side_needed(boxes_xyxy: Array) -> float:
    start, end = _window(boxes_xyxy)
    return OBJECT_PX * float(np.sqrt(np.prod(end - start) / max(np.median(areas(boxes_xyxy)), 1)))


def _groups(boxes_xyxy: Array, rows: Array) -> Iterator[Array]:
    """Splits the rows into passes. Small boxes that lie far apart would be lost in a single one."""
    is_scattered = len(rows) > 1 and _side_needed(boxes_xyxy[rows]) > 1.5 * MAX_SIDE_PX
    if is_scattered or len(rows) > MAX_BOXES_PER_PASS:
        middles = centres(boxes_xyxy[rows])
        along = middles[:, np.ptp(middles, axis=0).argmax()]
        order = along.argsort()
        cut = max(int((along < (along.min() + along.max()) / 2).sum()), 1)
        yield from _groups(boxes_xyxy, rows[order[:cut]])
        yield from _groups(boxes_xyxy, rows[order[cut:]])
    elif len(rows):
        yield rows
