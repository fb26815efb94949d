"""DINOv2: a feature for every 14-pixel patch, with the detail that tells look-alikes apart."""

from collections.abc import Iterator
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

from fewshot_detection_ros.perception.networks import encoder
from fewshot_detection_ros.perception.networks.checkpoint import Checkpoint
from fewshot_detection_ros.perception.networks.encoder import Architecture, Block, Layer, stacked
from fewshot_detection_ros.perception.networks.interface import DetailNetwork
from fewshot_detection_ros.perception.networks.runtime import Runtime
from fewshot_detection_ros.perception.regions import FeatureBlock

MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)
PATCHES = 768  # whatever the picture's shape: 32 × 24 at 4:3

# A box's feature is the mean of the patches' under a Gaussian window.
BOX_SIGMA = 0.14  # of a box's side: its rim holds background and fingers, so it counts for little
CROP_SIGMA = 0.25  # the same, in a crop
MIN_SIGMA_PATCHES = 0.35  # a box smaller than a patch takes the patches around it
FOREGROUND_SHARPNESS = 10.0  # the softmax's inverse temperature


class DinoV2(DetailNetwork):
    _mean: Tensor
    _std: Tensor
    _class_token: Tensor
    _position_map: Tensor

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__()
        config = checkpoint.config
        width = config["hidden_size"]
        epsilon = config["layer_norm_eps"]
        self.identity = checkpoint.identity
        self.blocks = _feature_blocks(width)
        self.crop_channels = 3 * width
        self._patch_px = config["patch_size"]

        projection = checkpoint.layer("embeddings.patch_embeddings.projection")
        self._patch_embedding = encoder.patch_convolution(projection)
        self._final_norm = encoder.layer_norm(checkpoint.layer("layernorm"), epsilon)
        positions = checkpoint["embeddings.position_embeddings"]
        side = round((positions.shape[1] - 1) ** 0.5)
        self.register_buffer("_mean", torch.tensor(MEAN_RGB)[:, None, None])
        self.register_buffer("_std", torch.tensor(STD_RGB)[:, None, None])
        self.register_buffer("_class_token", checkpoint["embeddings.cls_token"] + positions[:, :1])
        self.register_buffer("_position_map", positions[:, 1:].mT.unflatten(2, (side, side)))
        self.to(runtime.device)
        # Every grid is kept, as a CUDA graph may refer to it. There are under 200.
        self._positions = cache(partial(functional.interpolate, self._position_map, mode="bicubic"))
        depth = config["num_hidden_layers"]
        self._stages = []  # the encoder in two parts, each of which gives a feature block
        for layers in (range(2 * depth // 3), range(2 * depth // 3, depth)):
            architecture = Architecture(
                identity=f"{checkpoint.identity}-{layers.start}-{layers.stop}",
                width=width,
                hidden=int(width * config["mlp_ratio"]),
                heads=config["num_attention_heads"],
                epsilon=epsilon,
                quick_gelu=False,
                read_blocks=partial(_read_blocks, checkpoint, layers),
            )
            self._stages.append(runtime.encoder(architecture))

    def pooled(self, maps: Tensor, boxes_xyxy: Tensor) -> Tensor:
        return torch.stack(list(map(_pool, maps, boxes_xyxy)))

    def crops(self, pixels: Tensor, boxes_xyxy: Tensor) -> Tensor:
        """Joins the class token with the object's texture and shape. Texture tells the most."""
        tokens = self._tokens(pixels)
        weights = _foreground_weights(tokens[:, -1, 1:], boxes_xyxy)
        means = functional.normalize((weights[:, None, None] @ tokens[:, :, 1:])[:, :, 0], dim=2)
        return torch.cat([tokens[:, -1, 0], 2 * means[:, 0], means[:, 1]], dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, 3, H, W) pictures in [0, 1] to (B, blocks, rows, columns, channels) unit features."""
        height, width = pixels.shape[2:]
        rows = min(max(round((PATCHES * height / width) ** 0.5), 4), PATCHES // 4)
        grid = rows, round(PATCHES / rows)
        size = [side * self._patch_px for side in grid]
        pixels = functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        return self._tokens(pixels)[:, :, 1:].unflatten(2, grid)

    def _tokens(self, pixels: Tensor) -> Tensor:
        """(B, blocks, 1 + patches, channels) unit features, the class token first."""
        patches = self._patch_embedding((pixels - self._mean) / self._std)
        tokens = (patches + self._positions(tuple(patches.shape[2:]))).flatten(2).mT
        tokens = torch.cat([self._class_token.expand(len(tokens), 1, -1), tokens], dim=1)
        by_stage = []
        for stage in self._stages:
            tokens = stage(tokens)
            by_stage.append(self._final_norm(tokens))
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


def _read_blocks(checkpoint: Checkpoint, layers: range) -> Iterator[Block]:
    def scaled(prefix: str, scale: str) -> Layer:
        weight, bias = checkpoint.layer(prefix)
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


def _pool(maps: Tensor, boxes_xyxy: Tensor) -> Tensor:
    """Averages (blocks, rows, columns, C) maps over N boxes, to (N, blocks × C) unit means."""
    weights = _gaussian_windows(boxes_xyxy, maps.shape[1], maps.shape[2], BOX_SIGMA)
    means = functional.normalize(weights @ maps.flatten(1, 2), dim=2)
    return means.transpose(0, 1).flatten(1)


def _foreground_weights(patches: Tensor, boxes_xyxy: Tensor) -> Tensor:
    """(B, P) weights for square crops' (B, P, C) patches: high where they are like the middle."""
    side = round(patches.shape[1] ** 0.5)
    windows = _gaussian_windows(boxes_xyxy, side, side, CROP_SIGMA)
    middles = functional.normalize(windows[:, None] @ patches, dim=2)
    return windows * (FOREGROUND_SHARPNESS * middles @ patches.mT)[:, 0].softmax(dim=1)


def _gaussian_windows(boxes_xyxy: Tensor, rows: int, columns: int, sigma: float) -> Tensor:
    down = _gaussian(boxes_xyxy[:, 1], boxes_xyxy[:, 3], rows, sigma)
    across = _gaussian(boxes_xyxy[:, 0], boxes_xyxy[:, 2], columns, sigma)
    return (down[:, :, None] * across[:, None, :]).flatten(1)


def _gaussian(starts: Tensor, ends: Tensor, patches: int, sigma: float) -> Tensor:
    centres = (starts + ends)[:, None] / 2 * patches
    sigmas = ((ends - starts)[:, None] * patches * sigma).clamp(min=MIN_SIGMA_PATCHES)
    distances = (torch.arange(patches, device=starts.device) + 0.5 - centres) / sigmas
    return (-0.5 * distances.square().clamp(max=40)).softmax(dim=1)  # no slow subnormal tails
