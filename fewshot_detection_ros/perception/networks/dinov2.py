"""DINOv2: a feature for every 14-pixel patch, with the detail that tells look-alikes apart."""

from collections.abc import Iterator
from functools import lru_cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.encoder import (
    Architecture,
    Block,
    Layer,
    layer_norm,
    stacked,
)
from fewshot_detection_ros.perception.networks.runtime import Runtime

MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)
PATCHES = 768  # whatever the picture's shape: 32 × 24 at 4:3


class DinoV2:
    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        def tensor(key: str) -> Tensor:
            return checkpoint[key].to(runtime.device)

        config = checkpoint.config
        self._patch = config["patch_size"]
        self._epsilon = config["layer_norm_eps"]
        self.channels: int = config["hidden_size"]
        self._mean = torch.tensor(MEAN_RGB, device=runtime.device)[:, None, None]
        self._std = torch.tensor(STD_RGB, device=runtime.device)[:, None, None]
        projection = "embeddings.patch_embeddings.projection"
        self._patches = tensor(f"{projection}.weight"), tensor(f"{projection}.bias")
        positions = tensor("embeddings.position_embeddings")
        self._summary = tensor("embeddings.cls_token") + positions[:, :1]
        side = round((positions.shape[1] - 1) ** 0.5)
        position_map = positions[:, 1:].mT.unflatten(2, (side, side))
        self._positions = lru_cache(8)(
            lambda grid: functional.interpolate(position_map, grid, mode="bicubic")
        )
        self._after = tensor("layernorm.weight"), tensor("layernorm.bias")
        depth = config["num_hidden_layers"]
        self._stages = [
            runtime.encoder(
                Architecture(
                    f"{checkpoint.identity}-{layers.start}-{layers.stop}",
                    config["hidden_size"],
                    int(config["hidden_size"] * config["mlp_ratio"]),
                    config["num_attention_heads"],
                    self._epsilon,
                    quick_gelu=False,
                    read_blocks=partial(_blocks, checkpoint, layers),
                )
            )
            for layers in (range(2 * depth // 3), range(2 * depth // 3, depth))
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        """(B, 3, H, W) pictures in [0, 1] to (B, 2, rows, columns, channels) unit features.

        The first map, from two thirds of the way up, still shows print and texture. The second,
        from the top, shows what a thing is.
        """
        height, width = pixels.shape[2:]
        rows = min(max(round((PATCHES * height / width) ** 0.5), 4), PATCHES // 4)
        grid = rows, round(PATCHES / rows)
        size = [side * self._patch for side in grid]
        pixels = functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        patches = functional.conv2d((pixels - self._mean) / self._std, *self._patches, self._patch)
        tokens = (patches + self._positions(grid)).flatten(2).mT
        tokens = torch.cat([self._summary.expand(len(tokens), 1, -1), tokens], dim=1)
        maps = []
        for stage in self._stages:
            tokens = stage(tokens)
            maps.append(layer_norm(tokens[:, 1:], self._after, self._epsilon))
        return functional.normalize(torch.stack(maps, dim=1), dim=3).unflatten(2, grid)


def _blocks(checkpoint: Checkpoint, layers: range) -> Iterator[Block]:
    def scaled(prefix: str, scale: str) -> Layer:
        (weight, bias), gain = checkpoint.layer(prefix), checkpoint[f"{scale}.lambda1"]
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
