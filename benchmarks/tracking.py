"""Tracking alone on `handheld`: the true boxes stand in for the networks, and arrive late."""

import time

import numpy as np

from benchmarks.common import DATA, table
from fewshot_detection_ros.core.boxes import Array, iou
from fewshot_detection_ros.perception.tracking import Tracker
from fewshot_detection_ros.perception.tracking.following import Follower
from fewshot_detection_ros.sources.datasets import read_dataset
from fewshot_detection_ros.sources.frames import Frame

PHASES = 5  # runs for each delay, which differ in the frames that the networks happen to see
COLUMNS = ["On the object (IoU 0.5)", "Box elsewhere", "No box", "ms a frame"]


def main() -> None:
    frames = list(read_dataset(DATA / "handheld/test.json"))
    table(
        "Tracking handheld's test frames from late true boxes, counted from the first result",
        ["Frames late", *COLUMNS],
        [[str(delay), *_figures(*_tracked(frames, delay))] for delay in (5, 10, 20, 30)],
    )
    lesson = list(read_dataset(DATA / "handheld/teach.json"))
    table(
        "Following handheld's teaching frames from their first box",
        COLUMNS,
        [_figures(*_followed(lesson))],
    )


def _tracked(frames: list[Frame], delay: int) -> tuple[list[float], float]:
    """Each frame's IoU, and the seconds a frame, catching up included."""
    overlaps, start = [], time.perf_counter()
    for phase in range(PHASES):
        tracker, run = Tracker(), frames[phase * delay // PHASES :]
        for frame in run:
            index = tracker.advance(frame.image_rgb)
            if index >= delay:
                if index % delay == 0:
                    tracker.update(index - delay, run[index - delay].objects)
                overlaps.append(_overlap(tracker.detections().boxes_xyxy, frame))
    return overlaps, (time.perf_counter() - start) / len(overlaps)


def _followed(frames: list[Frame]) -> tuple[list[float], float]:
    first, *later = frames
    follower, start = Follower(first.image_rgb, first.objects.boxes_xyxy[0]), time.perf_counter()
    overlaps = [_overlap(follower.advance(frame.image_rgb), frame) for frame in later]
    return overlaps, (time.perf_counter() - start) / len(overlaps)


def _overlap(boxes_xyxy: Array | None, frame: Frame) -> float:
    """NaN where there is no box."""
    if boxes_xyxy is None or not boxes_xyxy.size:
        return np.nan
    return iou(boxes_xyxy.reshape(-1, 4), frame.objects.boxes_xyxy).max()


def _figures(overlaps: list[float], time_s: float) -> list[str]:
    kinds = np.greater_equal(overlaps, 0.5), np.less(overlaps, 0.5), np.isnan(overlaps)
    return [*(f"{kind.mean():.0%}" for kind in kinds), f"{1000 * time_s:.1f}"]


if __name__ == "__main__":
    main()
