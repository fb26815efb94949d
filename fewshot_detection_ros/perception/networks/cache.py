"""Files that are prepared from a checkpoint once, and kept."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

log = logging.getLogger(__name__)


def prepared(name: str, prepare: Callable[[], bytes]) -> Path:
    """The cached file. It appears whole or not at all, since nodes may be starting together."""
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
