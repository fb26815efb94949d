"""Time beside stock OWL-ViT in transformers, measured in turns in one run."""

from collections.abc import Sequence
from statistics import median
from unittest import mock

import torch

from benchmarks.common import seconds, table
from benchmarks.stock import Stock, queries
from benchmarks.suites import cached, frames, map50, scratch_learner, taught
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.detection.detector import Detector
from fewshot_detection_ros.evaluation.trials import thinned
from fewshot_detection_ros.perception.networks import Networks, runtime
from fewshot_detection_ros.perception.networks.x86.library import libraries
from fewshot_detection_ros.service.teach import Teach
from fewshot_detection_ros.sources.frames import Frame
from fewshot_detection_ros.training.views import extract

PICTURES = 20


def runtimes() -> dict[str, Networks]:
    """The default, the one for processors that our kernels do not serve, and the exact one."""
    default = Networks.load(NetworkSettings(device="cpu"))
    with mock.patch.object(runtime, "libraries", dict):
        portable = Networks.load(NetworkSettings(device="cpu"))
    exact = Networks.load(NetworkSettings(device="cpu", precision="fp32"))
    return {"int8": default, "int8 on ONNX Runtime": portable, "fp32": exact}


@torch.no_grad()
def main() -> None:
    stock, lesson, test = Stock(), frames("clutter/teach.json"), frames("clutter/test.json")
    table("A picture of `clutter`", ["", "ms", "Faster than stock"], times(stock, lesson, test))
    kept = {name: cached(each) for name, each in runtimes().items()}
    models = ((name, taught(lesson, on=each)) for name, each in kept.items())
    table(
        "mAP50 on `clutter`, by the runtime that detects",
        ["Taught in", *kept],
        ([name, *(map50(model, test, on) for on in kept.values())] for name, model in models),
    )


def times(stock: Stock, lesson: Sequence[Frame], test: Sequence[Frame]) -> list[list[object]]:
    ours = runtimes()
    with scratch_learner(on=ours["int8"]) as learner:
        views = list(extract(lesson, ours["int8"]))
        training = seconds(learner.apply, Teach(views))
        model = learner.model()
    if len(built := libraries()) > 1:
        with mock.patch.object(runtime, "libraries", return_value={"avx2": built["avx2"]}):
            ours["int8 on the AVX2 kernels"] = Networks.load(NetworkSettings(device="cpu"))
    labels, (examples, words) = queries(stock, "clutter")
    detectors = {name: Detector(each, model) for name, each in ours.items()}

    def turn(frame: Frame) -> dict[str, float]:
        return {
            "Stock image pass": seconds(stock.image_pass, stock.pixels(frame.image_rgb)),
            "Stock, image-guided": seconds(stock.detect, frame, [examples], labels),
            "Stock, text prompts": seconds(stock.detect, frame, [words], labels),
            **{
                f"`detect`, {name}": seconds(each.detect, frame.image_rgb)
                for name, each in detectors.items()
            },
            "The first look alone, int8": seconds(ours["int8"], frame.image_rgb),
            "`teach`, int8": seconds(list, extract([frame], ours["int8"])) + training / len(lesson),
        }

    turns = [turn(frame) for frame in thinned(test, PICTURES)]
    medians = {name: median(each[name] for each in turns) for name in turns[0]}
    return [
        [name, f"{1000 * taken:.0f}", f"{medians['Stock image pass'] / taken:.2f}×"]
        for name, taken in medians.items()
    ]


if __name__ == "__main__":
    main()
