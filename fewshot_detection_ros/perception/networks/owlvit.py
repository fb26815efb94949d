"""OWL-ViT: a box, an embedding and an objectness for each patch, and the words that they meet."""

import hashlib
from collections.abc import Iterator
from itertools import chain

import cv2
import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.perception.networks import encoder
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint, prepared
from fewshot_detection_ros.perception.networks.encoder import Architecture, Block, Layer, stacked
from fewshot_detection_ros.perception.networks.interface import Proposals, RegionNetwork
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.perception.regions import FeatureBlock, Kinds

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

WORD_GROUPS = GENERIC_WORDS, *KIND_WORDS.values()
VISION = "owlvit.vision_model"
MEAN_RGB = (0.48145466, 0.4578275, 0.40821073)
STD_RGB = (0.26862954, 0.26130258, 0.27577711)
DEFAULT_CONFIG = {  # transformers 4 leaves these out of the checkpoints that it saves
    "image_size": 768,
    "patch_size": 32,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "quick_gelu",
    "layer_norm_eps": 1e-5,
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


class OwlVit(RegionNetwork):
    _class_token: Tensor
    _positions: Tensor
    _box_bias: Tensor
    _words: Tensor

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__()
        config = DEFAULT_CONFIG | checkpoint.config["vision_config"]
        layer = checkpoint.layer
        self.identity = checkpoint.identity
        channels = len(checkpoint["class_head.dense0.bias"])
        self.blocks = (FeatureBlock(name="kind", channels=channels, initial_weight=2.0),)
        self._side_px = config["image_size"]
        self._patch_px = config["patch_size"]
        epsilon = config["layer_norm_eps"]
        embeddings = f"{VISION}.embeddings"

        convolution = checkpoint[f"{embeddings}.patch_embedding.weight"]
        self._patch_embedding = encoder.linear(_patch_layer(convolution))
        self._input_norm = encoder.layer_norm(layer(f"{VISION}.pre_layernorm"), epsilon)
        self._final_norm = encoder.layer_norm(layer(f"{VISION}.post_layernorm"), epsilon)
        self._merge_norm = encoder.layer_norm(layer("layer_norm"), epsilon)
        self._class_head = encoder.linear(layer("class_head.dense0"))
        shift_scale = stacked(layer("class_head.logit_shift"), layer("class_head.logit_scale"))
        self._shift_scale = encoder.linear(shift_scale)
        first, second, last = (encoder.linear(layer(f"box_head.dense{i}")) for i in range(3))
        self._box_head = nn.Sequential(first, nn.GELU(), second, nn.GELU(), last)
        self.register_buffer("_class_token", checkpoint[f"{embeddings}.class_embedding"][None])
        self.register_buffer("_positions", checkpoint[f"{embeddings}.position_embedding.weight"])
        self.register_buffer("_box_bias", _box_bias(self._side_px // self._patch_px))
        self.register_buffer("_words", embed(tuple(chain(*WORD_GROUPS)), checkpoint))
        self.to(runtime.device)
        architecture = Architecture(
            identity=checkpoint.identity,
            width=config["hidden_size"],
            hidden=config["intermediate_size"],
            heads=config["num_attention_heads"],
            epsilon=epsilon,
            quick_gelu=config["hidden_act"] == "quick_gelu",
            read_blocks=lambda: _read_blocks(checkpoint, config["num_hidden_layers"]),
        )
        self._encoder = runtime.encoder(architecture)

    def forward(self, pixels: Tensor, count: int) -> Proposals:
        tokens = self._final_norm(self._encoder(self._embed(pixels)))
        tokens = self._merge_norm(tokens[:, 1:] * tokens[:, :1])
        embeddings = functional.normalize(self._class_head(tokens), dim=2)
        shift, scale = self._shift_scale(tokens).split(1, dim=2)
        cosines = embeddings @ self._words[: len(GENERIC_WORDS)].T
        logits = (cosines + shift) * (functional.elu(scale) + 1)
        objectness, best = logits.logsumexp(dim=2).topk(min(count, tokens.shape[1]))

        picture = torch.arange(len(best), device=best.device)[:, None]
        boxes_cxcywh = (self._box_head(tokens[picture, best]) + self._box_bias[best]).sigmoid()
        centres, sizes = boxes_cxcywh.split(2, dim=2)
        boxes_xyxy = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=2).clamp(0, 1)
        return Proposals(boxes_xyxy, embeddings[picture, best], objectness)

    def kinds(self, features: Tensor) -> Kinds:
        embeddings = functional.normalize(features.to(self._words.device))
        _, *groups = self._words.split([len(group) for group in WORD_GROUPS])
        cosines = [(embeddings @ words.T).amax(dim=1).cpu() for words in groups]
        return Kinds(**dict(zip(KIND_WORDS, cosines, strict=True)))

    def _embed(self, pixels: Tensor) -> Tensor:
        cells = self._side_px // self._patch_px
        square = _square(pixels, self._side_px).clamp_(0, 1)
        grid = square.reshape(-1, cells, self._patch_px, cells, 3 * self._patch_px)
        tokens = self._patch_embedding(grid.transpose(2, 3).flatten(3).flatten(1, 2))
        tokens = torch.cat([self._class_token.expand(len(tokens), 1, -1), tokens], dim=1)
        embedded: Tensor = self._input_norm(tokens + self._positions)
        return embedded


def _square(pixels: Tensor, side: int) -> Tensor:
    """Resizes (B, 3, H, W) to (B, side, side, 3), in floats: bytes would shift the features."""
    size = (side, side)
    shrinking = max(pixels.shape[2:]) > side
    if pixels.is_cpu and not shrinking:  # the same values as torch's, in a tenth of the time
        pictures = pixels.permute(0, 2, 3, 1).numpy()
        resized = [cv2.resize(each, size, interpolation=cv2.INTER_CUBIC) for each in pictures]
        return torch.from_numpy(np.stack(resized))
    square: Tensor = functional.interpolate(pixels, size, mode="bicubic", antialias=shrinking)
    return square.permute(0, 2, 3, 1)


def _patch_layer(convolution: Tensor) -> Layer:
    """The convolution as a linear layer on flat, unstandardised (rows, columns, 3) patches."""
    weight = convolution.permute(0, 2, 3, 1) / convolution.new_tensor(STD_RGB)
    return weight.flatten(1), -(weight * convolution.new_tensor(MEAN_RGB)).sum(dim=(1, 2, 3))


def _box_bias(side: int) -> Tensor:
    """Each patch predicts its box relative to a patch-sized one at its lower right corner."""
    corners = torch.arange(1, side + 1) / side
    centres_xy = torch.cartesian_prod(corners, corners).flip(1)
    anchors = torch.cat([centres_xy, torch.full_like(centres_xy, 1 / side)], dim=1)
    return torch.log(anchors + 1e-4) - torch.log1p(1e-4 - anchors)


def _read_blocks(checkpoint: Checkpoint, depth: int) -> Iterator[Block]:
    for prefix in (f"{VISION}.encoder.layers.{index}" for index in range(depth)):
        yield Block(
            norm1=checkpoint.layer(f"{prefix}.layer_norm1"),
            qkv=stacked(*(checkpoint.layer(f"{prefix}.self_attn.{part}_proj") for part in "qkv")),
            out=checkpoint.layer(f"{prefix}.self_attn.out_proj"),
            norm2=checkpoint.layer(f"{prefix}.layer_norm2"),
            up=checkpoint.layer(f"{prefix}.mlp.fc1"),
            down=checkpoint.layer(f"{prefix}.mlp.fc2"),
        )
