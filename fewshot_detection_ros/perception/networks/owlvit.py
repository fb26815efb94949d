"""OWL-ViT's image side: a box, an embedding and an objectness for each patch of the picture."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert

from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.encoder import (
    Architecture,
    Block,
    Layer,
    layer_norm,
    stacked,
)
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.perception.networks.words import embed_generic_words

VISION = "owlvit.vision_model"
MEAN_RGB = (0.48145466, 0.4578275, 0.40821073)
STD_RGB = (0.26862954, 0.26130258, 0.27577711)


class OwlVit:
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        def tensor(key: str) -> Tensor:
            return checkpoint[key].to(runtime.device)

        def layer(prefix: str) -> Layer:
            return tensor(f"{prefix}.weight"), tensor(f"{prefix}.bias")

        config = checkpoint.config["vision_config"]
        self._side, self._patch = config["image_size"], config["patch_size"]
        self._epsilon = config["layer_norm_eps"]
        self.channels: int = checkpoint.config["text_config"]["hidden_size"]
        self._mean = torch.tensor(MEAN_RGB, device=runtime.device)[:, None, None]
        self._std = torch.tensor(STD_RGB, device=runtime.device)[:, None, None]
        self._patches = tensor(f"{VISION}.embeddings.patch_embedding.weight").flatten(1)
        self._summary = tensor(f"{VISION}.embeddings.class_embedding")[None]
        self._positions = tensor(f"{VISION}.embeddings.position_embedding.weight")
        self._before = layer(f"{VISION}.pre_layernorm")
        self._after = layer(f"{VISION}.post_layernorm")
        self._merged = layer("layer_norm")
        self._embedding = layer("class_head.dense0")
        self._shift_scale = stacked(
            layer("class_head.logit_shift"), layer("class_head.logit_scale")
        )
        self._box_layers = [layer(f"box_head.dense{index}") for index in range(3)]
        self._box_bias = _box_bias(self._side // self._patch).to(runtime.device)
        self._words = embed_generic_words(checkpoint).to(runtime.device)
        self._encoder = runtime.encoder(
            Architecture(
                checkpoint.identity,
                config["hidden_size"],
                config["num_attention_heads"],
                self._epsilon,
                config["hidden_act"] == "quick_gelu",
                lambda: _blocks(checkpoint, config["num_hidden_layers"]),
            )
        )

    def __call__(self, pixels: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The `count` most object-like regions of a (3, H, W) picture in [0, 1], best first.

        Returns (count, 4) boxes as shares of the picture, unit embeddings and objectness logits.
        """
        tokens = layer_norm(self._encoder(self._embed(pixels))[0], self._after, self._epsilon)
        tokens = layer_norm(tokens[1:] * tokens[0], self._merged, self._epsilon)
        embeddings = functional.normalize(functional.linear(tokens, *self._embedding))
        shift, scale = functional.linear(tokens, *self._shift_scale).split(1, dim=1)
        logits = (embeddings @ self._words.T + shift) * (functional.elu(scale) + 1)
        objectness, best = logits.logsumexp(dim=1).topk(min(count, len(logits)))
        return self._boxes(tokens[best], self._box_bias[best]), embeddings[best], objectness

    def _embed(self, pixels: Tensor) -> Tensor:
        size, patch = (self._side, self._side), self._patch
        shrinking = max(pixels.shape[1:]) > self._side
        square = functional.interpolate(pixels[None], size, mode="bicubic", antialias=shrinking)[0]
        square = (square.clamp_(0, 1) - self._mean) / self._std
        patches = square.unfold(1, patch, patch).unfold(2, patch, patch).permute(1, 2, 0, 3, 4)
        tokens = torch.cat([self._summary, patches.flatten(2).flatten(0, 1) @ self._patches.T])
        return layer_norm(tokens + self._positions, self._before, self._epsilon)[None]

    def _boxes(self, tokens: Tensor, bias: Tensor) -> Tensor:
        for layer in self._box_layers[:-1]:
            tokens = functional.gelu(functional.linear(tokens, *layer))
        boxes_cxcywh = (functional.linear(tokens, *self._box_layers[-1]) + bias).sigmoid()
        boxes: Tensor = box_convert(boxes_cxcywh, "cxcywh", "xyxy").clamp(0, 1)
        return boxes


def _box_bias(side: int) -> Tensor:
    """Each patch predicts its box relative to a patch-sized one at its lower right corner."""
    corners = torch.arange(1, side + 1) / side
    centres_xy = torch.cartesian_prod(corners, corners).flip(1)
    anchors = torch.cat([centres_xy, torch.full_like(centres_xy, 1 / side)], dim=1)
    return torch.log(anchors + 1e-4) - torch.log1p(1e-4 - anchors)


def _blocks(checkpoint: Checkpoint, depth: int) -> Iterator[Block]:
    for prefix in (f"{VISION}.encoder.layers.{index}" for index in range(depth)):
        yield Block(
            norm1=checkpoint.layer(f"{prefix}.layer_norm1"),
            qkv=stacked(*(checkpoint.layer(f"{prefix}.self_attn.{part}_proj") for part in "qkv")),
            out=checkpoint.layer(f"{prefix}.self_attn.out_proj"),
            norm2=checkpoint.layer(f"{prefix}.layer_norm2"),
            up=checkpoint.layer(f"{prefix}.mlp.fc1"),
            down=checkpoint.layer(f"{prefix}.mlp.fc2"),
        )
