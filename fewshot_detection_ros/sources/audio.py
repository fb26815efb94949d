"""Decodes a spoken sentence, as a browser or a recorder saves it."""

import io

import av
import numpy as np

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.sources.videos import AV_KWARGS

RATE_HZ = 16_000
MAX_SECONDS = 30  # the length of Whisper's input window

_CONTAINERS = "matroska,mov,ogg,wav"  # and no playlist, which FFmpeg would follow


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
