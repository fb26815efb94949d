"""DINOv2: a feature for every 14-pixel patch, with the detail that tells look-alikes apart."""

from collections.abc import Iterator
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.perception.features import FeatureBlock
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.encoder import (
    Architecture,
    Block,
    Layer,
    stacked,
)
from fewshot_detection_ros.perception.networks.interface import DetailNetwork
from fewshot_detection_ros.perception.networks.layers import norm, patch_convolution
from fewshot_detection_ros.perception.networks.pooling import foreground, pool
from fewshot_detection_ros.perception.networks.runtime import Runtime

MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)
PATCHES = 768  # whatever the picture's shape: 32 × 24 at 4:3


class DinoV2(DetailNetwork):
    _mean: Tensor
    _std: Tensor
    _summary: Tensor
    _position_map: Tensor

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__()
        config = checkpoint.config
        self.identity = checkpoint.identity
        self.blocks = _feature_blocks(config["hidden_size"])
        self.crop_channels = 3 * config["hidden_size"]
        self._patch = config["patch_size"]
        epsilon = config["layer_norm_eps"]

        self._patches = patch_convolution(
            checkpoint.layer("embeddings.patch_embeddings.projection")
        )
        self._after = norm(checkpoint.layer("layernorm"), epsilon)
        positions = checkpoint["embeddings.position_embeddings"]
        side = round((positions.shape[1] - 1) ** 0.5)
        self.register_buffer("_mean", torch.tensor(MEAN_RGB)[:, None, None])
        self.register_buffer("_std", torch.tensor(STD_RGB)[:, None, None])
        self.register_buffer("_summary", checkpoint["embeddings.cls_token"] + positions[:, :1])
        self.register_buffer("_position_map", positions[:, 1:].mT.unflatten(2, (side, side)))
        self.to(runtime.device)
        # Every grid is kept, as a CUDA graph may refer to it. There are under 200.
        self._positions = cache(partial(functional.interpolate, self._position_map, mode="bicubic"))
        depth = config["num_hidden_layers"]
        self._stages = [
            runtime.encoder(
                Architecture(
                    f"{checkpoint.identity}-{layers.start}-{layers.stop}",
                    config["hidden_size"],
                    int(config["hidden_size"] * config["mlp_ratio"]),
                    config["num_attention_heads"],
                    epsilon,
                    quick_gelu=False,
                    read_blocks=partial(_blocks, checkpoint, layers),
                )
            )
            for layers in (range(2 * depth // 3), range(2 * depth // 3, depth))
        ]

    def pooled(self, maps: Tensor, boxes_xyxy: Tensor) -> Tensor:
        return torch.stack(list(map(pool, maps, boxes_xyxy)))

    def crops(self, pixels: Tensor, boxes_xyxy: Tensor) -> Tensor:
        """The class token, and the object's texture and shape. Texture tells the most."""
        tokens = self._tokens(pixels)
        weights = foreground(tokens[:, -1, 1:], boxes_xyxy)
        means = functional.normalize((weights[:, None, None] @ tokens[:, :, 1:])[:, :, 0], dim=2)
        return torch.cat([tokens[:, -1, 0], 2 * means[:, 0], means[:, 1]], dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, 3, H, W) pictures in [0, 1] to (B, blocks, rows, columns, channels) unit features."""
        height, width = pixels.shape[2:]
        rows = min(max(round((PATCHES * height / width) ** 0.5), 4), PATCHES // 4)
        grid = rows, round(PATCHES / rows)
        size = [side * self._patch for side in grid]
        pixels = functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        return self._tokens(pixels)[:, :, 1:].unflatten(2, grid)

    def _tokens(self, pixels: Tensor) -> Tensor:
        """(B, blocks, 1 + patches, channels) unit features, the class token first."""
        patches = self._patches((pixels - self._mean) / self._std)
        tokens = (patches + self._positions(tuple(patches.shape[2:]))).flatten(2).mT
        tokens = torch.cat([self._summary.expand(len(tokens), 1, -1), tokens], dim=1)
        by_stage = []
        for stage in self._stages:
            tokens = stage(tokens)
            by_stage.append(self._after(tokens))
        return functional.normalize(torch.stack(by_stage, dim=1), dim=3)


def _feature_blocks(channels: int) -> tuple[FeatureBlock, ...]:
    """Two thirds of the way up, print and surface still show. The last layer has the form."""
    texture = FeatureBlock(
        name="texture",
        channels=channels,
        weight_across_kinds=0.1,
        weight_within_kind=2.0,
        initial_weight=0.3,
    )
    shape = FeatureBlock(
        name="shape", channels=channels, weight_across_kinds=0.5, weight_within_kind=1.5
    )
    return texture, shape


def _blocks(checkpoint: Checkpoint, layers: range) -> Iterator[Block]:
    def scaled(prefix: str, scale: str) -> Layer:
        (weight, bias) = checkpoint.layer(prefix)
        gain = checkpoint[f"{scale}.lambda1"]
        return weight * gain[:, None], bias * gain

    for prefix in (f"encoder.layer.{index}" for index in layers):
        parts = (f"{prefix}.attention.attention.{part}" for part in ("query", "key", "value"))
        yield Block(
            norm1=checkpoint.layer(f"{prefix}.norm1"),
            qkv=stacked(*map(checkpoint.layer, parts)),
            out=scaled(f"{prefix}.attention.output.dense", f"{prefix}.layer_scale1"),
            norm2=checkpoint.layer(f"{prefix}.norm2"),
            up=checkpoint.layer(f"{prefix}.mlp.fc1"),
            down=scaled(f"{prefix}.mlp.fc2", f"{prefix}.layer_scale2"),
        )
