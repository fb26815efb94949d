"""`Hearing`: a recording of a sentence in, and what was said out."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.audio import RATE_HZ, decode_audio
from fewshot_detection_ros.teaching.commands import parse

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks.whisper import Recogniser

EXAMPLES = (
    "Undo. Redo. Stop. None of these are mine. This is a cup. That is not the cup. "
    "Where is the cup? Forget the cup."
)


class Hearing:
    """Whisper is loaded when it is first spoken to."""

    def __init__(self, network: str, device: str) -> None:
        self._network = network
        self._device = device
        self._recogniser: Recogniser | None = None
        self._loading = threading.Lock()

    def hear(self, recording: bytes, known_labels: list[str]) -> dict[str, str]:
        """The text and, if it is a command, that command's kind and label. Nothing is done."""
        samples = decode_audio(recording)
        text = self._loaded().transcribe(samples, RATE_HZ, f"{EXAMPLES} {', '.join(known_labels)}")
        with suppress(FewshotError):
            return {"text": text, **vars(parse(text, known_labels))}
        return {"text": text}

    def _loaded(self) -> "Recogniser":
        from fewshot_detection_ros.perception.networks.runtime import choose_device
        from fewshot_detection_ros.perception.networks.whisper import Recogniser

        with self._loading:
            if self._recogniser is None:
                self._recogniser = Recogniser(self._network, choose_device(self._device))
            return self._recogniser
