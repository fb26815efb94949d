"""Time and accuracy beside stock OWL-ViT in transformers, measured in turns in one run."""

import time
from collections.abc import Iterator, Sequence
from statistics import median

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_convert
from transformers import OwlViTForObjectDetection, OwlViTProcessor

from benchmarks.common import seconds, table
from benchmarks.suites import (
    INSTANCE_SETS,
    frames,
    map50,
    networks,
    scratch_learner,
    taught,
    thinned,
)
from fewshot_detection_ros.boxes import Array, Detections
from fewshot_detection_ros.evaluation.metrics import average_precisions
from fewshot_detection_ros.frames import Frame
from fewshot_detection_ros.learning.detector import Detector
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.settings import NetworkSettings

PICTURES = 20
SPELT_OUT = {
    "bball": "blue ball", "ocup": "orange cup", "plego": "purple lego brick",
    "sycup": "small yellow cup", "wball": "white ball", "yball": "tennis ball",
    "ycup": "yellow cup", "ylego": "yellow lego brick", "ape": "red ape figure",
    "cat": "pink cat figure", "driller": "drill", "duck": "rubber duck", "eggbox": "egg box",
    "glue": "glue bottle", "holepuncher": "hole punch",
}  # fmt: skip


class Stock:
    """OWL-ViT as transformers runs it, in float32."""

    def __init__(self) -> None:
        name = NetworkSettings.region_network
        self.processor = OwlViTProcessor.from_pretrained(name)
        self.network = OwlViTForObjectDetection.from_pretrained(name, use_safetensors=True).eval()

    def pixels(self, image_rgb: Array) -> Tensor:
        return self.processor(images=image_rgb, return_tensors="pt").pixel_values

    def image_pass(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        feature_map = self.network.image_embedder(pixels)[0]
        return feature_map.flatten(1, 2), feature_map

    def image_query(self, frame: Frame) -> Tensor:
        x1, y1, x2, y2 = frame.objects.boxes_xyxy[0].astype(int)
        crop = self.pixels(frame.image_rgb[y1:y2, x1:x2])
        return self.network.embed_image_query(*self.image_pass(crop))[0][0, 0]

    def text_queries(self, prompts: list[str]) -> Tensor:
        owlvit, tokens = self.network.owlvit, self.processor(text=prompts, return_tensors="pt")
        return owlvit.text_projection(owlvit.text_model(**tokens).pooler_output)

    def detect(self, frame: Frame, queries: list[Tensor], labels: list[str]) -> list[Detections]:
        """One image pass serves each set of queries."""
        features, feature_map = self.image_pass(self.pixels(frame.image_rgb))
        height, width = frame.image_rgb.shape[:2]
        boxes = box_convert(self.network.box_predictor(features, feature_map)[0], "cxcywh", "xyxy")
        boxes = boxes * torch.tensor([width, height] * 2)
        results = []
        for query in queries:
            logits, cells = (
                self.network.class_predictor(features, query[None])[0].flatten().topk(300)
            )
            rows, classes = cells // len(labels), cells % len(labels)
            kept = batched_nms(boxes[rows], logits, classes, 0.4)[:100]
            scores = (logits[kept] / 10).sigmoid()  # image queries would saturate at 1
            results.append(
                Detections.of(boxes[rows[kept]], [labels[i] for i in classes[kept]], scores)
            )
        return results


@torch.no_grad()
def main() -> None:
    stock, ours = Stock(), Networks(NetworkSettings(device="cpu"))
    exact = Networks(NetworkSettings(device="cpu", precision="fp32"))
    lesson, test = frames("clutter/teach.json"), frames("clutter/test.json")
    with scratch_learner(on=ours) as learner:
        start = time.perf_counter()
        model = learner.teach(learner.study_all(lesson)).model
        teaching = (time.perf_counter() - start) / len(lesson)
        training = seconds(learner.retrain)

    fast, slow = Detector(ours, model), Detector(exact, model)
    turns = []
    for frame in thinned(test, 12):
        image_rgb, pixels = frame.image_rgb, stock.pixels(frame.image_rgb)
        runs = (stock.image_pass, pixels), (slow.detect, image_rgb), (fast.detect, image_rgb)
        turns.append([seconds(*run) for run in (*runs, (ours, image_rgb))])
    times = [*map(median, zip(*turns, strict=True)), teaching]
    names = (
        "Stock image pass",
        "`detect`, fp32",
        "`detect`, int8",
        "Of that, the networks",
        "`teach`",
    )
    rows = (
        [name, f"{1000 * t:.0f}", f"{times[0] / t:.2f}×"]
        for name, t in zip(names, times, strict=True)
    )
    table("A picture of `clutter`", ["", "ms", "Faster than stock"], rows)
    print(f"\nTraining on cached features: {training:.1f} s", flush=True)

    table("mAP50 beside stock OWL-ViT", ["", "Image-guided", "Text prompts", "Ours"], beside(stock))
    table("mAP50 on `clutter`", ["Taught in", "Detected in int8", "In fp32"], across(lesson, test))


def beside(stock: Stock) -> Iterator[list[object]]:
    for name in INSTANCE_SETS:
        lesson, test = frames(f"{name}/teach.json"), thinned(frames(f"{name}/test.json"), PICTURES)
        examples = {frame.objects.labels[0]: frame for frame in reversed(lesson)}
        labels = sorted(examples)
        words = [SPELT_OUT.get(label, label) for label in labels]
        suffix = " playing card" if name == "cards" else ""
        queries = [
            torch.stack([stock.image_query(examples[label]) for label in labels]),
            stock.text_queries([f"a photo of a {word}{suffix}" for word in words]),
        ]
        found = zip(*(stock.detect(frame, queries, labels) for frame in test), strict=True)
        theirs = (100 * average_precisions(test, each).mean_ap50 for each in found)
        yield [f"`{name}`", *theirs, map50(taught(lesson), test)]


def across(lesson: Sequence[Frame], test: Sequence[Frame]) -> Iterator[list[object]]:
    for precision in ("auto", "fp32"):
        model = taught(lesson, on=networks(precision))
        scores = (map50(model, test, networks(other)) for other in ("auto", "fp32"))
        yield [precision.replace("auto", "int8"), *scores]


if __name__ == "__main__":
    main()
