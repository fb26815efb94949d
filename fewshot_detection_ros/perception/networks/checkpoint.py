"""A published checkpoint, by name or from a folder, and the files that are prepared from it.

Only safetensors weights are read.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from safetensors import SafetensorError, safe_open

from fewshot_detection_ros.core.errors import FewshotError, first_line

WEIGHTS_FILE = "model.safetensors"
REVISIONS = {  # so that two computers agree, whenever each downloaded them
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
}

log = logging.getLogger(__name__)


class Checkpoint:
    def __init__(self, name: str, family: str) -> None:
        self.name = name
        self.folder = on_disk(name) or _download(name)
        try:
            self.config: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
            self.identity = _digest(self.folder / WEIGHTS_FILE)
        except (OSError, ValueError, SafetensorError) as error:
            raise FewshotError(f"cannot read the network {name}: {error}") from error
        kind = str(self.config.get("model_type")).removesuffix("_video")  # SAM 2's serve for both
        if kind != family or self.config.get("use_swiglu_ffn"):
            raise FewshotError(f"{name} is not a checkpoint of the {family} family that we can run")

    def __getitem__(self, key: str) -> torch.Tensor:
        with safe_open(self.folder / WEIGHTS_FILE, "pt") as weights:
            return weights.get_tensor(key).to(torch.float32, copy=True)

    def load(self, class_name: str) -> Any:
        """Loads it as the named class of transformers."""
        import transformers  # slow to import

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            loader = getattr(transformers, class_name)
            return loader.from_pretrained(self.folder, use_safetensors=True)
        except (OSError, RuntimeError, ValueError) as error:
            raise FewshotError(f"cannot read the network {self.name}: {error}") from error

    def layer(self, prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self[f"{prefix}.weight"], self[f"{prefix}.bias"]


def on_disk(name: str) -> Path | None:
    """The checkpoint's folder, if it is one or has been downloaded."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    with suppress(ValueError):  # not a name that the hub could have
        revision = REVISIONS.get(name)
        cached = huggingface_hub.try_to_load_from_cache(name, WEIGHTS_FILE, revision=revision)
        if isinstance(cached, str):
            return Path(cached).parent
    return None


def _download(name: str) -> Path:
    try:
        # The weights come last, so that having them means having everything.
        folder = huggingface_hub.snapshot_download(
            name, revision=REVISIONS.get(name), allow_patterns=["*.json", "*.txt"]
        )
        huggingface_hub.hf_hub_download(name, WEIGHTS_FILE, revision=Path(folder).name)
    except Exception as error:  # the hub's client raises many unrelated kinds
        reason = first_line(error)
        raise FewshotError(f"{name} is not a folder and cannot be downloaded: {reason}") from error
    return Path(folder)


def _digest(path: Path) -> str:
    """A digest of the weights, wherever they lie: each tensor's name, shape and first row."""
    digest = hashlib.sha256()
    with safe_open(path, "pt") as weights:
        for key in sorted(weights.keys()):
            tensor = weights.get_tensor(key)
            digest.update(f"{key}{tuple(tensor.shape)}".encode())
            digest.update(tensor.flatten()[:256].float().numpy().tobytes())
    return digest.hexdigest()[:16]


def prepared(name: str, prepare: Callable[[], bytes]) -> Path:
    """The path of a cached file, which is written atomically since nodes may start together."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = folder / "fewshot_detection_ros" / name
    if not path.exists():
        log.info("Preparing %s", path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / name
            with draft.open("wb") as file:
                file.write(prepare())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    return path
