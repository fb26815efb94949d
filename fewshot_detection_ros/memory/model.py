"""`Model`: all that a detector needs besides the networks, as one safetensors blob."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass, replace

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.limits import normal_label
from fewshot_detection_ros.core.tensors import named_under
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.interface import Head
from fewshot_detection_ros.memory.contents import Contents, DamagedError
from fewshot_detection_ros.memory.history import Recipe

log = logging.getLogger(__name__)

MAGIC = b"fewshot3"  # a release whose tensors mean something else changes it, and retrains
DIGEST_BYTES = 32


@dataclass(frozen=True, eq=False)
class Model:
    labels: tuple[str, ...]
    version: int
    recipe: Recipe
    networks: str
    tensors: dict[str, Tensor]  # on the CPU; none if nothing is taught
    of_this_release: bool = True  # otherwise its tensors mean something else

    @staticmethod
    def tensors_of(**parts: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            f"{part}.{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    @property
    def head_name(self) -> str:
        return self.recipe.head

    def head(self, device: torch.device) -> Head:
        return HEADS[self.head_name].from_tensors(self.part("head", device))

    def class_vectors(self) -> Array | None:
        """Reweighting's (objects, channels) weights."""
        vectors = self.tensors.get("head.vectors")
        return None if vectors is None else vectors.numpy()

    def part(self, part: str, device: torch.device) -> dict[str, Tensor]:
        return {name: each.to(device) for name, each in named_under(part, self.tensors).items()}

    def to_bytes(self) -> bytes:
        """The magic word, the SHA-256 of the rest, then safetensors with a JSON tensor `about`."""
        fields = self.labels, self.version, self.head_name, self.networks
        about = json.dumps([*fields, asdict(self.recipe.settings)]).encode()
        body = save({**self.tensors, "about": torch.tensor(list(about), dtype=torch.uint8)})
        return MAGIC + hashlib.sha256(body).digest() + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        start = len(MAGIC) + DIGEST_BYTES
        magic = data[: len(MAGIC)]
        digest = data[len(MAGIC) : start]
        body = data[start:]
        if magic[:-1] != MAGIC[:-1] or digest != hashlib.sha256(body).digest():
            raise FewshotError("the model is damaged: its checksum does not match")
        try:
            tensors = load(bytes(body))
            about = json.loads(tensors.pop("about").numpy().tobytes())
            labels, version, head, networks, settings = about
            _require(isinstance(labels, list) and len(set(labels)) == len(labels), "labels")
            _require(type(version) is int and 0 <= version < 2**31, "version")
            _require(isinstance(networks, str), "networks")
            _require(all(tensor.isfinite().all() for tensor in tensors.values()), "numbers")
            recipe = Recipe.from_json(head, settings)
            labels = tuple(map(normal_label, labels))
            return cls(labels, version, recipe, networks, tensors, magic == MAGIC)
        except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise FewshotError(f"the model is malformed: {error}") from error


def stored_model(contents: Contents) -> Model | None:
    """A memory's model, if this release can use it, with any rename made since it was trained."""
    history = contents.history
    try:
        data = contents.model()
    except DamagedError as error:
        log.warning("%s; `retrain` mends it", error)
        return None
    if not history.model or not data or not data.startswith(MAGIC):
        return None
    return replace(Model.from_bytes(data), labels=history.model.labels, version=history.version)


def _require(sound: bool, what: str) -> None:
    if not sound:
        raise ValueError(f"bad {what}")
