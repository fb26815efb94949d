"""`CachedNetworks`: a disk cache for work that revisits the same pictures, as calibrating does."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.crops import BoxedPicture, crop
from fewshot_detection_ros.perception.networks import Networks
from fewshot_detection_ros.perception.regions import Regions


class CachedNetworks(Networks):
    """The same networks, run once for each picture and crop. Their results stay in a folder."""

    def __init__(self, networks: Networks, folder: Path) -> None:
        vars(self).update(vars(networks))
        self._folder = folder
        for kind in ("regions", "crops"):
            (folder / kind).mkdir(parents=True, exist_ok=True)

    def describe(self, images_rgb: Sequence[Array]) -> list[Regions]:
        paths = [self._path("regions", image_rgb) for image_rgb in images_rgb]
        for path, image_rgb in zip(paths, images_rgb, strict=True):
            if not path.exists():
                save_file(vars(super().describe([image_rgb])[0]), path)
        return [Regions(**load_file(path, str(self.device))) for path in paths]

    def describe_crops(self, boxed: Sequence[BoxedPicture]) -> Tensor:
        paths = [self._path("crops", crop(*each)[0]) for each in boxed]
        missing = {path: each for path, each in zip(paths, boxed, strict=True) if not path.exists()}
        computed = super().describe_crops(list(missing.values()))
        for path, feature in zip(missing, computed, strict=True):
            save_file({"feature": feature[None].clone()}, path)
        stored = [load_file(path, str(self.device))["feature"] for path in paths]
        return torch.cat([computed[:0], *stored])

    def _path(self, kind: str, image_rgb: Array) -> Path:
        digest = hashlib.sha256(f"{self.identity}{self.description}{image_rgb.shape}".encode())
        digest.update(image_rgb.tobytes())
        return self._folder / kind / f"{digest.hexdigest()[:32]}.safetensors"
