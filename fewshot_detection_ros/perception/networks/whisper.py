"""Whisper: from a spoken sentence in English to its text."""

import threading

import torch

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint

MAX_NO_SPEECH_PROBABILITY = 0.6  # above this, it would only make words up
MAX_TOKENS = 40
MAX_CONTEXT_TOKENS = 200


class Recogniser:
    def __init__(self, name: str, device: torch.device) -> None:
        checkpoint = Checkpoint(name, "whisper")
        self._network = checkpoint.load("WhisperForConditionalGeneration").to(device).eval()
        self._processor = checkpoint.load("WhisperProcessor")
        self._lock = threading.Lock()

    @torch.no_grad()
    def transcribe(self, samples: Array, rate_hz: int, context: str) -> str:
        """The spoken text, or empty if nobody spoke. It favours the spellings of `context`."""
        network = self._network
        tokenizer = self._processor.tokenizer
        spectrum = self._processor(audio=samples, sampling_rate=rate_hz, return_tensors="pt")
        # Text that looks like one of its control tokens would be refused.
        prompt = tokenizer.get_prompt_ids(context.replace("|", " "), return_tensors="pt")
        is_multilingual = network.generation_config.is_multilingual
        with self._lock:
            features = spectrum.input_features.to(network.device, network.dtype)
            encoded = network.get_encoder()(features)
            if self._no_speech_probability(encoded) > MAX_NO_SPEECH_PROBABILITY:
                return ""
            (tokens,) = network.generate(
                encoder_outputs=encoded,
                prompt_ids=prompt[:MAX_CONTEXT_TOKENS].to(network.device),
                max_new_tokens=MAX_TOKENS,
                **({"language": "en", "task": "transcribe"} if is_multilingual else {}),
            )
        return str(tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def _no_speech_probability(self, encoded: object) -> float:
        """Reads Whisper's no-speech token, which comes just before the no-timestamps one."""
        config = self._network.generation_config
        start = torch.tensor([[config.decoder_start_token_id]], device=self._network.device)
        logits = self._network(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0]
        return float(logits.softmax(dim=0)[config.no_timestamps_token_id - 1])
