"""Masks against three sets' own, and the time that they add to `detect`."""

from statistics import median

from benchmarks.common import seconds, table
from benchmarks.left_out import without
from benchmarks.suites import frames, lesson_of, networks, taught
from fewshot_detection_ros.core.settings import DetectionSettings, MaskSettings, NetworkSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.masks import MaskScores
from fewshot_detection_ros.evaluation.trials import thinned
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.networks.sam import Segmenter

PICTURES = 30


def main() -> None:
    segmenter = Segmenter(MaskSettings.mask_network, networks().device)
    table(
        f"Masks (%), on {PICTURES} test pictures a set",
        ["Suite", "IoU of the objects found", "Mask AP", "Mask AP50"],
        (_accuracy_row(name, segmenter) for name in ("atwork", "tote", "foam_rgbd")),
    )
    table(
        "Median times (ms), on `clutter`",
        ["Objects", "`detect`", "Masks", "Masks against `detect`"],
        _speed_rows(segmenter),
    )


def _accuracy_row(name: str, segmenter: Segmenter) -> list[object]:
    detector = Detector(networks(), taught(frames(lesson_of(name)), settings=without(name)))
    scores = MaskScores(segmenter, detector.model.labels)
    for frame in thinned(frames(f"{name}/test.json"), PICTURES):
        ranked = detector.detect(frame.image_rgb, threshold=0)
        scores.add(frame, ranked, ranked[ranked.scores >= DetectionSettings.threshold])
    figures = scores.figures()
    return [name, *(100 * share for share in (figures.iou_of_found, figures.ap, figures.ap50))]


def _speed_rows(segmenter: Segmenter) -> list[list[object]]:
    model = taught(frames(lesson_of("clutter")))
    detector = Detector(Networks.load(NetworkSettings()), model)
    pictures = [frame.image_rgb for frame in thinned(frames("clutter/test.json"), 10)]
    detect_s = median(seconds(detector.detect, each) for each in pictures)
    found = [(each, detector.detect(each, threshold=0)) for each in pictures]
    rows = []
    for count in (1, 5):
        masks_s = median(seconds(segmenter.masked, rgb, boxes[:count]) for rgb, boxes in found)
        rows.append([count, 1000 * detect_s, 1000 * masks_s, f"{masks_s / detect_s:.2f}×"])
    return rows


if __name__ == "__main__":
    main()
