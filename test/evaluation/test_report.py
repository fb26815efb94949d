from html.parser import HTMLParser

import numpy as np
import pytest

from fewshot_detection_ros.core.boxes import Detections
from fewshot_detection_ros.evaluation import report
from fewshot_detection_ros.evaluation.metrics import Curve, average_precisions
from fewshot_detection_ros.evaluation.mistakes import WorstMistakes
from fewshot_detection_ros.evaluation.results import Evaluation
from fewshot_detection_ros.evaluation.tally import Reliability, Tally
from fewshot_detection_ros.sources.frames import Frame

MARKUP = '"><script>{{ 7 * 7 }}</script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.addresses = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


def evaluation(labels, in_view=None):
    """Every object in view is called by the first label."""
    in_view = labels if in_view is None else in_view
    boxes = [[10 * n, 0, 10 * n + 10, 10] for n in range(len(in_view))]
    frame = Frame(np.zeros((10, 400, 3), np.uint8), Detections.of(boxes, in_view), name=MARKUP)
    found = Detections.of(boxes, [labels[0]] * len(boxes))
    tally, mistakes = Tally(), WorstMistakes(labels)
    mistakes.add(frame, found, found, tally.add(frame, found))
    reliability = Reliability()
    reliability.add(frame, found)
    return Evaluation(
        labels=labels,
        head="reweighting",
        networks="tiny",
        class_vectors=np.random.default_rng(0).random((len(labels), 16)),
        threshold=0.5,
        object_thresholds={},
        detect_every=None,
        taught_frames=1,
        teaching_s=1.0,
        test_frames=1,
        also_taught=0,
        detecting_s=1.0,
        precisions=average_precisions([frame], [found]),
        tally=tally,
        reliability=reliability,
        mistakes=mistakes,
    )


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_the_page_stands_alone_and_labels_stay_text(count):
    labels = (MARKUP, "<b>", "../x", "=1+1", "o'brien", "茶碗")[:count]
    page = Page(report.render(evaluation(labels), MARKUP, MARKUP))
    assert "script" not in page.tags
    assert all(page.texts.count(label) >= 6 for label in labels)  # table, curve, axes, vectors
    assert all(address.startswith("data:image/") for address in page.addresses)
    mistakes = (count - 1) + min(count - 1, max(4, 12 // count))
    assert len(page.addresses) == count + mistakes


def test_an_empty_room_has_a_report():
    page = Page(report.render(evaluation(("mug",), in_view=[]), "a", "b"))
    assert "There were no false alarms." in page.texts


def test_the_matrix_has_a_row_for_the_untaught_but_no_column():
    matrix = report.confusion_matrix(evaluation(("mug", "can"), ["mug", "can", "pen"]))
    assert (matrix.rows, matrix.columns) == (["can", "mug", "pen", None], ["can", "mug", None])
    assert matrix.counts.tolist() == [[0, 1, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]


def test_a_large_matrix_keeps_the_objects_with_mistakes():
    matrix = report.confusion_matrix(evaluation(tuple(map(str, range(40))), ["9"]))
    assert matrix.left_out == 10
    assert matrix.counts[matrix.rows.index("9"), matrix.columns.index("0")] == 1


def test_a_curve_is_drawn_to_its_last_hit_with_the_threshold_marked():
    curve = Curve(
        scores=np.array([0.9, 0.8, 0.3, 0.2]),
        precision=np.array([1, 1 / 2, 2 / 3, 1 / 2]),
        recall=np.array([0.25, 0.25, 0.5, 0.5]),
    )
    line = report.curve_line(curve, 0.5)
    assert line.points == [(0, 0), (25, 0), (25, 50), (50, 33.3)]
    assert line.at_threshold == (25, 50)
    assert report.curve_line(curve, 0.1).points[-2:] == [(50, 33.3), (50, 50)]


def test_tsne_keeps_like_vectors_together():
    vectors = np.repeat(np.eye(2), 4, axis=0) + np.random.default_rng(0).normal(0, 0.02, (8, 2))
    points = report.tsne_points(vectors)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert (nearest // 4).tolist() == [0] * 4 + [1] * 4
    assert np.isfinite(report.tsne_points(np.ones((3, 8)))).all()
