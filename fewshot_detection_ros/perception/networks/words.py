"""OWL-ViT has no objectness output, so we ask how well each region fits some generic words."""

import hashlib

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fewshot_detection_ros.perception.networks.cache import prepared
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint

GENERIC_WORDS = (
    "an object",
    "a thing",
    "an item",
    "a tool",
    "a toy",
    "a container",
    "a device",
    "a product",
    "food",
    "furniture",
    "an animal",
    "a vehicle",
    "a plant",
    "a human",
)


def embed_generic_words(checkpoint: Checkpoint) -> Tensor:
    """(words, channels) unit vectors. The text side runs once for a checkpoint, ever."""
    words = hashlib.sha256(repr(GENERIC_WORDS).encode()).hexdigest()[:8]
    name = f"{checkpoint.identity}-words-{words}.safetensors"
    return load_file(prepared(name, lambda: save({"words": _embed(checkpoint)})))["words"]


@torch.no_grad()
def _embed(checkpoint: Checkpoint) -> Tensor:
    import transformers  # slow to import, and needed for nothing else

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    network = transformers.OwlViTForObjectDetection.from_pretrained(
        checkpoint.folder, use_safetensors=True
    ).owlvit
    text = network.text_model(**tokenizer(list(GENERIC_WORDS), padding=True, return_tensors="pt"))
    return torch.nn.functional.normalize(network.text_projection(text.pooler_output).float())
