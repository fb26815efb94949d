"""`Model`: all that a detector needs besides the networks, as one safetensors blob."""

import hashlib
import json
from dataclasses import dataclass

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from fewshot_detection_ros.boxes import Array
from fewshot_detection_ros.errors import FewshotError
from fewshot_detection_ros.heads import HEADS
from fewshot_detection_ros.heads.interface import Head
from fewshot_detection_ros.learning.familiarity import Familiarity
from fewshot_detection_ros.limits import clean_label

MAGIC = b"fewshot1"  # a release whose models mean something else changes it, and retrains
DIGEST_BYTES = 32


class OtherReleaseError(FewshotError):
    """A sound model, in a layout that this release does not use."""


@dataclass(frozen=True, eq=False)
class Model:
    labels: tuple[str, ...]
    version: int
    head_name: str
    networks: str
    tensors: dict[str, Tensor]  # on the CPU; none if nothing is taught

    @classmethod
    def of(
        cls,
        labels: tuple[str, ...],
        version: int,
        head_name: str,
        networks: str,
        head: Head,
        familiarity: Familiarity,
    ) -> "Model":
        parts = {"head": head.tensors(), "familiarity": vars(familiarity)}
        tensors = {
            f"{part}.{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for part, named in parts.items()
            for name, tensor in named.items()
        }
        return cls(labels, version, head_name, networks, tensors)

    def head(self, device: torch.device) -> Head:
        return HEADS[self.head_name].from_tensors(self._part("head.", device))

    def familiarity(self) -> Familiarity:
        return Familiarity(**self._part("familiarity.", torch.device("cpu")))

    def class_vectors(self) -> Array | None:
        """Reweighting's (objects, channels) weights."""
        vectors = self.tensors.get("head.vectors")
        return None if vectors is None else vectors.numpy()

    def _part(self, prefix: str, device: torch.device) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): tensor.to(device)
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }

    def to_bytes(self) -> bytes:
        """The magic word, the SHA-256 of the rest, then safetensors with a JSON tensor `about`."""
        about = json.dumps([self.labels, self.version, self.head_name, self.networks]).encode()
        body = save({**self.tensors, "about": torch.tensor(list(about), dtype=torch.uint8)})
        return MAGIC + hashlib.sha256(body).digest() + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        start = len(MAGIC) + DIGEST_BYTES
        magic, digest, body = data[: len(MAGIC)], data[len(MAGIC) : start], data[start:]
        if magic[:-1] != MAGIC[:-1] or digest != hashlib.sha256(body).digest():
            raise FewshotError("the model is damaged: its checksum does not match")
        if magic != MAGIC:
            raise OtherReleaseError("the model was made by another release of this package")
        try:
            tensors = load(bytes(body))
            labels, version, head_name, networks = json.loads(bytes(tensors.pop("about").tolist()))
            if head_name not in HEADS or not all(t.isfinite().all() for t in tensors.values()):
                raise ValueError("it has an unknown head, or numbers that are not finite")
            return cls(tuple(map(clean_label, labels)), int(version), head_name, networks, tensors)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise FewshotError(f"the model is malformed: {error}") from error
