"""Draws detections and status text on pictures."""

import zlib
from collections.abc import Sequence

import cv2
import numpy as np

from fewshot_detection_ros.core.boxes import NO_TRACK, Array, Detections, clip

Colour = tuple[int, int, int]
Outline = tuple[Sequence[float], Colour]  # a box as (x1, y1, x2, y2), and its colour

FONT = cv2.FONT_HERSHEY_SIMPLEX
INK: Colour = (20, 20, 20)
PAPER: Colour = (240, 240, 240)
PALETTE: tuple[Colour, ...] = (  # all light enough to carry dark text
    (255, 214, 10),
    (76, 217, 100),
    (90, 200, 250),
    (255, 138, 190),
    (255, 159, 67),
    (191, 160, 255),
    (64, 230, 208),
    (255, 120, 110),
    (200, 240, 90),
    (140, 175, 255),
    (235, 200, 160),
)


def colour_of(label: str) -> Colour:
    """A label's RGB colour, the same in every picture and process."""
    return PALETTE[zlib.crc32(label.encode()) % len(PALETTE)]


def annotate(image_rgb: Array, detections: Detections) -> Array:
    """A copy of the picture with each box, mask, label, score and track. The best is on top."""
    canvas = image_rgb.copy()
    if detections.cutouts is not None:
        tinted = image_rgb.copy()
        for row in np.argsort(detections.scores):
            if mask := detections.cutouts[row]:
                mask.paint(tinted, colour_of(detections.labels[row]))
        canvas = cv2.addWeighted(canvas, 0.5, tinted, 0.5, 0)
    for row in np.argsort(detections.scores):
        label = detections.labels[row]
        text = f"{label} {detections.scores[row]:.2f}"
        if detections.track_ids[row] != NO_TRACK:
            text += f" #{detections.track_ids[row]}"
        draw_box(canvas, detections.boxes_xyxy[row], text, colour_of(label))
    return canvas


def square_round(image_rgb: Array, corners_xy: Array, side: int) -> tuple[Array, Array]:
    """Crops a square centred on (N, 2) points, which span 3/4 of it. Returns them in it too."""
    scale = 0.75 * side / max(np.ptp(corners_xy, axis=0).max(), 1)
    shift = side / 2 - scale * (corners_xy.min(axis=0) + corners_xy.max(axis=0)) / 2
    blurred = cv2.GaussianBlur(image_rgb, (0, 0), 0.4 / scale)
    square = cv2.warpAffine(blurred, np.c_[scale * np.eye(2), shift], (side, side))
    return square, scale * corners_xy + shift


def close_up(image_rgb: Array, outlines: Sequence[Outline], side: int = 64) -> Array:
    """A small square with the boxes outlined in its middle, and a little of their surroundings."""
    corners = np.reshape([box_xyxy for box_xyxy, _ in outlines], (-1, 2))
    square, corners = square_round(image_rgb, corners, side)
    moved = corners.round().astype(int).reshape(-1, 4).tolist()
    for (x1, y1, x2, y2), (_, colour) in zip(moved, outlines, strict=True):
        cv2.rectangle(square, (x1, y1), (x2, y2), colour)
    return square


def draw_box(canvas: Array, box_xyxy: Array, text: str, colour: Colour) -> None:
    """Draws a box with a tag above it, which is moved as far as it takes to stay in the picture."""
    height, width = canvas.shape[:2]
    zoom = max(max(height, width) / 640, 0.7)
    x1, y1, x2, y2 = clip(box_xyxy, width - 1, height - 1).round().astype(int).tolist()
    cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, round(2 * zoom))

    font_scale = 0.55 * zoom
    thickness = round(zoom)
    margin = round(4 * zoom)
    (text_width, text_height), descent = cv2.getTextSize(text, FONT, font_scale, thickness)
    tag_width = text_width + 2 * margin
    tag_height = text_height + descent + margin
    x = max(min(x1, width - tag_width), 0)
    y = max(y1, tag_height)
    cv2.rectangle(canvas, (x, y - tag_height), (x + tag_width, y), colour, cv2.FILLED)
    origin = x + margin, y - descent - margin // 2
    cv2.putText(canvas, text, origin, FONT, font_scale, INK, thickness, cv2.LINE_AA)


def draw_banner(canvas: Array, text: str, progress: float, colour: Colour) -> None:
    """Draws a line of text along the bottom, under a bar that is filled to `progress` of 1."""
    height, width = canvas.shape[:2]
    zoom = max(width / 640, 0.5)
    top = height - round(52 * zoom)
    bar_height = round(8 * zoom)
    margin = round(14 * zoom)
    cv2.rectangle(canvas, (0, top), (width, height), INK, cv2.FILLED)
    cv2.rectangle(canvas, (0, top), (round(width * progress), top + bar_height), colour, cv2.FILLED)
    origin = margin, height - margin
    cv2.putText(canvas, text, origin, FONT, 0.8 * zoom, PAPER, round(2 * zoom), cv2.LINE_AA)
