import pytest

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import DetectionSettings


@pytest.mark.parametrize(
    ("given", "thresholds"),
    [
        ("", {}),
        ("mug=0.7", {"mug": 0.7}),
        (" mug = .7,red  can=1, ", {"mug": 0.7, "red can": 1}),
        ("mug: 0.7; can: 0", {"mug": 0.7, "can": 0}),
        ("nut, M8=0.3, a=b=0.2", {"nut, M8": 0.3, "a=b": 0.2}),
        ({"茶碗": 0.25, "mug": 1e-5}, {"茶碗": 0.25, "mug": 1e-5}),
    ],
)
def test_object_thresholds_as_people_type_them(given, thresholds):
    assert DetectionSettings.take_from({"object_thresholds": given}).by_label() == thresholds


@pytest.mark.parametrize("given", ["mug", "0.7", "mug=70", "mug=0,7", "mug=-1", "mug=nan", "=0.5"])
def test_unclear_object_thresholds_are_refused(given):
    with pytest.raises(FewshotError, match=r"such as mug=0\.7"):
        DetectionSettings(object_thresholds=given)
