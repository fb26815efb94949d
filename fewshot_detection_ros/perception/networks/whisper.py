"""Whisper: from a spoken sentence in English to its text."""

import threading

import torch

from fewshot_detection_ros.core.boxes import Array
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint

NO_SPEECH = 0.6  # the probability above which it would only make words up
MOST_TOKENS = 40
MOST_CONTEXT_TOKENS = 200


class Recogniser:
    def __init__(self, name: str, device: torch.device) -> None:
        checkpoint = Checkpoint(name, "whisper")
        self._network = checkpoint.load("WhisperForConditionalGeneration").to(device).eval()
        self._processor = checkpoint.load("WhisperProcessor")
        self._turn = threading.Lock()

    @torch.no_grad()
    def transcribe(self, samples: Array, rate_hz: int, context: str) -> str:
        """Empty if nobody spoke. It leans towards the words and spellings of `context`."""
        network = self._network
        tokenizer = self._processor.tokenizer
        spectrum = self._processor(audio=samples, sampling_rate=rate_hz, return_tensors="pt")
        # Text that looks like one of its control tokens would be refused.
        prompt = tokenizer.get_prompt_ids(context.replace("|", " "), return_tensors="pt")
        is_multilingual = network.generation_config.is_multilingual
        with self._turn:
            heard = network.get_encoder()(spectrum.input_features.to(network.device, network.dtype))
            if self._chance_of_no_speech(heard) > NO_SPEECH:
                return ""
            (tokens,) = network.generate(
                encoder_outputs=heard,
                prompt_ids=prompt[:MOST_CONTEXT_TOKENS].to(network.device),
                max_new_tokens=MOST_TOKENS,
                **({"language": "en", "task": "transcribe"} if is_multilingual else {}),
            )
        return str(tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def _chance_of_no_speech(self, heard: object) -> float:
        """It has a token for that, just before the one for no timestamps."""
        network = self._network
        config = self._network.generation_config
        start = torch.tensor([[config.decoder_start_token_id]], device=network.device)
        logits = network(encoder_outputs=heard, decoder_input_ids=start).logits[0, 0]
        return float(logits.softmax(dim=0)[config.no_timestamps_token_id - 1])
