"""Renders an evaluation as one HTML page that needs no other file, no script and no network.

The numbers behind the charts are computed here. The template draws them, so labels stay text.
"""

from base64 import b64encode
from dataclasses import dataclass

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.evaluation.metrics import Curve
from fewshot_detection_ros.evaluation.results import Evaluation, percent

MAX_MATRIX_LABELS = 30


def render(evaluation: Evaluation, taught_from: str, tested_on: str) -> str:
    environment = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "base64": lambda data: b64encode(data).decode()}
    curves = {}
    for label, curve in evaluation.precisions.curves.items():
        threshold = evaluation.object_thresholds.get(label, evaluation.threshold)
        curves[label] = curve_line(curve, threshold)
    vectors = evaluation.class_vectors
    return environment.get_template("page.html").render(
        result=evaluation,
        taught_from=taught_from,
        tested_on=tested_on,
        curves=curves,
        confusion=confusion_matrix(evaluation),
        heat_rows=None if vectors is None else heat_rows(vectors),
        points=None if vectors is None else tsne_points(vectors),
    )


@dataclass(frozen=True)
class CurveLine:
    """A precision-recall curve in a square of side 100, with y downwards as in SVG."""

    points: list[tuple[float, float]]
    at_threshold: tuple[float, float] | None


@dataclass(frozen=True)
class ConfusionMatrix:
    """True labels against given ones. None is "no object" as a row, "no answer" as a column."""

    rows: list[str | None]
    columns: list[str | None]
    counts: Array  # (rows, columns)
    shares: Array  # of each row's total
    left_out: int  # labels for which there was no room


def curve_line(curve: Curve, threshold: float) -> CurveLine:
    """Traces the curve to its last hit or the threshold, with no more points than can be seen."""
    xy = np.stack([100 * curve.recall, 100 * (1 - curve.precision)], axis=1).round(1)
    reported = np.count_nonzero(curve.scores >= threshold)
    marker = tuple(xy[reported - 1].tolist()) if reported else None
    if not curve.recall.any():
        return CurveLine([], marker)
    xy = xy[: curve.recall.argmax() + 1]
    ends_of_steps = (np.diff(xy[:, 0], prepend=-1) > 0) | (np.diff(xy[:, 0], append=101) > 0)
    points = [(0.0, xy[0, 1].item()), *map(tuple, xy[ends_of_steps].tolist())]
    if marker and reported > len(xy):
        points.append(marker)
    return CurveLine(list(dict.fromkeys(points)), marker)


def confusion_matrix(evaluation: Evaluation) -> ConfusionMatrix:
    """Builds the matrix. If there are too many labels, it keeps those with the most mistakes."""
    confusion = evaluation.tally.confusion
    labels = [*sorted(evaluation.labels), *(each.label for each in evaluation.untaught)]

    def mistakes(label: str) -> int:
        return sum(n for pair, n in confusion.items() if pair.count(label) == 1)

    kept = set(sorted(labels, key=mistakes, reverse=True)[:MAX_MATRIX_LABELS])
    rows = [*(label for label in labels if label in kept), None]
    columns = [label for label in rows if label is None or label in evaluation.labels]
    counts = np.array([[confusion[true, given] for given in columns] for true in rows])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return ConfusionMatrix(rows, columns, counts, shares, len(labels) - len(kept))


def heat_rows(vectors: Array) -> list[bytes]:
    """Draws each vector as a PNG one pixel high, on one scale, with channels in order of spread."""
    ordered = vectors[:, np.argsort(-vectors.std(axis=0), kind="stable")]
    low, high = np.percentile(ordered, (1, 99))
    levels = np.clip((ordered - low) / max(high - low, 1e-9), 0, 1)
    coloured_bgr = cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return [cv2.imencode(".png", row[None])[1].tobytes() for row in coloured_bgr]


def tsne_points(vectors: Array) -> Array:
    """Embeds the vectors as (objects, 2) in the unit square. Fewer than three are put in a row."""
    from sklearn.manifold import TSNE

    count = len(vectors)
    if count < 3:
        return np.stack([np.arange(1, count + 1) / (count + 1), np.full(count, 0.5)], axis=1)
    perplexity = float(np.clip((count - 1) / 3, 1.5, 30))
    tsne = TSNE(perplexity=perplexity, method="exact", init="random", random_state=0)
    points = tsne.fit_transform(vectors.astype(float))
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T  # the widest spread along x
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return 0.5 + points / max(np.ptp(points, axis=0).max(), 1e-9)
