"""Renders an evaluation as one HTML page that needs no other file, no script and no network."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from fewshot_detection_ros.evaluation.report import charts
from fewshot_detection_ros.evaluation.results import Evaluation, percent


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
        curves[label] = charts.curve_line(curve, threshold)
    vectors = evaluation.class_vectors
    return environment.get_template("page.html").render(
        result=evaluation,
        taught_from=taught_from,
        tested_on=tested_on,
        curves=curves,
        confusion=charts.confusion_matrix(evaluation),
        heat_rows=None if vectors is None else charts.heat_rows(vectors),
        points=None if vectors is None else charts.tsne_points(vectors),
    )
