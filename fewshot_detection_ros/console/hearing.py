"""`Hearing`: from a browser's recording of a sentence to what was said."""

import io
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

import av
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.videos import AV_KWARGS
from fewshot_detection_ros.teaching.commands import parse

if TYPE_CHECKING:  # it brings torch
    from fewshot_detection_ros.perception.networks.whisper import Recogniser

EXAMPLES = (
    "Undo. Redo. Stop. None of these are mine. This is a cup. That is not the cup. "
    "Where is the cup? Forget the cup."
)

RATE_HZ = 16_000
MAX_SECONDS = 30  # the length of Whisper's input window

_CONTAINERS = "matroska,mov,ogg,wav"  # and no playlist, which FFmpeg would follow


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


def decode_audio(data: bytes) -> Array:
    """Returns mono (samples,) float32 at `RATE_HZ`."""
    resampler = av.AudioResampler("flt", "mono", RATE_HZ)
    options = {"format_whitelist": _CONTAINERS}
    pieces = [np.zeros(0, np.float32)]
    sample_count = 0
    file = io.BytesIO(data)
    try:
        with av.open(file, "r", container_options=options, **AV_KWARGS) as container:
            if not container.streams.audio:
                raise FewshotError("the recording holds no sound")
            for frame in container.decode(audio=0):
                for piece in resampler.resample(frame):
                    pieces.append(piece.to_ndarray()[0])
                    sample_count += piece.samples
                if sample_count > MAX_SECONDS * RATE_HZ:
                    raise FewshotError(f"the recording is longer than {MAX_SECONDS} s")
    except (av.FFmpegError, OSError, ValueError) as error:
        raise FewshotError("the recording is not WebM, MP4, Ogg or WAV, or is damaged") from error
    return np.nan_to_num(np.concatenate(pieces)).clip(-1, 1)
