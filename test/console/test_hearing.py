import io
import shutil

import numpy as np
import pytest
from filmed import synthesise
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import wavfile

from fewshot_detection_ros.console.hearing import RATE_HZ, Hearing, decode_audio
from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.core.settings import ConsoleSettings


def wav(samples, rate_hz=RATE_HZ):
    wavfile.write(file := io.BytesIO(), rate_hz, samples.astype(np.float32))
    return file.getvalue()


@pytest.fixture(scope="module")
def hearing():
    return Hearing(ConsoleSettings.speech_network, "cpu")


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_a_name_is_heard_as_it_was_taught(hearing, tmp_path):
    synthesise("where is the screw driver?", tmp_path / "said.wav")
    said = hearing.hear((tmp_path / "said.wav").read_bytes(), ["Screwdriver", "<|en|>"])
    assert (said["kind"], said["label"]) == ("where", "Screwdriver")


@pytest.mark.parametrize("level", [0, 0.05])
def test_silence_and_noise_are_no_command(hearing, level):
    noise = level * np.random.default_rng(0).normal(size=2 * RATE_HZ)
    assert hearing.hear(wav(noise), ["mug"]) == {"text": ""}


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sampled_from([8000, 16000, 44100, 48000]), st.integers(1, 2), st.integers(200, 3000))
def test_a_tone_keeps_its_pitch_at_any_rate(rate_hz, channels, pitch_hz):
    tone = 0.5 * np.sin(2 * np.pi * pitch_hz * np.arange(rate_hz) / rate_hz)
    samples = decode_audio(wav(np.tile(tone[:, None], channels), rate_hz))
    assert len(samples) == pytest.approx(RATE_HZ, abs=50)
    assert np.abs(np.fft.rfft(samples, RATE_HZ)).argmax() == pitch_hz


def test_a_long_recording_is_refused():
    with pytest.raises(FewshotError, match="longer than 30 s"):
        decode_audio(wav(np.zeros(31 * RATE_HZ)))
