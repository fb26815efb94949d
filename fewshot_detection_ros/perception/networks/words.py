"""Embeds words in OWL-ViT's space. It has no objectness output, so generic words stand in."""

import hashlib

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint, prepared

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
# What a region may be instead of an object. A region's `Kinds` are its best cosine in each group.
KIND_WORDS = {
    "object": tuple(word for word in GENERIC_WORDS if word not in ("furniture", "a human")),
    "generic": GENERIC_WORDS,
    "limb": ("a human hand", "a human arm"),
    "hand": ("a human hand", "a finger"),
    "person": ("a human", "a person"),
    "head": ("a human face", "a human head", "human hair"),
    "garment": ("a shirt", "a sleeve"),
    "furniture": ("a desk", "a table", "a chair", "furniture"),
}


def embed(words: tuple[str, ...], checkpoint: Checkpoint) -> Tensor:
    """(words, channels) unit vectors, cached on disk so that the text side runs only once."""
    digest = hashlib.sha256(repr(words).encode() + vocabulary(checkpoint)).hexdigest()[:8]
    name = f"{checkpoint.identity}-words-{digest}.safetensors"
    return load_file(prepared(name, lambda: save({"words": _embed(words, checkpoint)})))["words"]


def vocabulary(checkpoint: Checkpoint) -> bytes:
    """Reads the tokenizer's files. Without them, transformers would treat all words alike."""
    for names in (("tokenizer.json",), ("vocab.json", "merges.txt")):
        paths = [checkpoint.folder / name for name in names]
        if all(path.is_file() and path.stat().st_size for path in paths):
            return b"".join(path.read_bytes() for path in paths)
    raise FewshotError(
        f"{checkpoint.folder} has no tokenizer: add tokenizer.json, or vocab.json and merges.txt"
    )


@torch.no_grad()
def _embed(words: tuple[str, ...], checkpoint: Checkpoint) -> Tensor:
    import transformers  # slow to import, and needed for nothing else

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    network = transformers.OwlViTForObjectDetection.from_pretrained(
        checkpoint.folder, use_safetensors=True
    ).owlvit
    text = network.text_model(**tokenizer(list(words), padding=True, return_tensors="pt"))
    return torch.nn.functional.normalize(network.text_projection(text.pooler_output).float())
