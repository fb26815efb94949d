"""A floor under accuracy on three small suites of real pictures, with the default settings.

The shipped calibration has seen these suites, so this guards against a loss and measures nothing.
`benchmarks.accuracy` gives the published figures, with each suite left out of its calibration.
"""

import pytest

from fewshot_detection_ros.evaluation.run import evaluate


@pytest.mark.parametrize(
    ("suite", "lesson", "least_map50", "least_f1"),
    [
        # Measured on AVX2. The floors leave about three points for another processor's rounding.
        ("boards", "teach.json", 0.93, 0.82),  # another scene: 0.962 and 0.845
        ("cards", "teach.json", 0.83, 0.79),  # fine detail: 0.856 and 0.816
        ("icub", "teach_half.json", 0.95, 0.86),  # untaught look-alikes: 0.977 and 0.889
    ],
)
def test_accuracy_does_not_fall(data, networks, suite, lesson, least_map50, least_f1):
    folder = data / suite
    result = evaluate(str(folder / "test.json"), str(folder / lesson), networks=networks)
    assert result.overall.ap50 >= least_map50
    assert result.at_threshold.f1 >= least_f1
