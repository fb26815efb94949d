"""OWL-ViT as transformers runs it, with one example or one phrase for each object."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_convert
from transformers import OwlViTForObjectDetection, OwlViTProcessor

from benchmarks.suites import suite
from fewshot_detection_ros.core.boxes import Array, Detections
from fewshot_detection_ros.core.settings import NetworkSettings
from fewshot_detection_ros.sources.frames import Frame

SPELT_OUT = {
    "bball": "blue ball", "ocup": "orange cup", "plego": "purple lego brick",
    "sycup": "small yellow cup", "wball": "white ball", "yball": "tennis ball",
    "ycup": "yellow cup", "ylego": "yellow lego brick", "ape": "red ape figure",
    "cat": "pink cat figure", "driller": "drill", "duck": "rubber duck", "eggbox": "egg box",
    "glue": "glue bottle", "holepuncher": "hole punch",
}  # fmt: skip


class Stock:
    """In float32."""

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


def queries(stock: Stock, name: str) -> tuple[list[str], list[Tensor]]:
    """A set's labels, and for each its first example, then a phrase."""
    examples = {
        label: Frame(frame.image_rgb, frame.objects[frame.objects.labels == label])
        for frame in reversed(suite(name).teach)
        for label in frame.objects.labels
    }
    labels = sorted(examples)
    words = [SPELT_OUT.get(label, label.replace("_", " ")) for label in labels]
    suffix = " playing card" if name == "cards" else ""
    return labels, [
        torch.stack([stock.image_query(examples[label]) for label in labels]),
        stock.text_queries([f"a photo of a {word}{suffix}" for word in words]),
    ]
