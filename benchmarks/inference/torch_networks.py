"""The shipped networks in PyTorch, from our weights with the adapters merged. They take uint8 pixels."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

Tree = Any
_PATCH, _HEAD_WIDTH = 14, 64


def _filled(layer: nn.Module, weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer


def _dense(weights: Tree, gain: np.ndarray | float = 1.0) -> nn.Module:
    return _filled(nn.Linear(*weights["kernel"].shape), (weights["kernel"] * gain).T, weights["bias"] * gain)


def _conv(weights: Tree, stride: int = 1) -> nn.Module:
    """A dense layer on blocks of `stride` pixels is a convolution too."""
    kernel = weights["kernel"]
    kernel = kernel if kernel.ndim == 4 else kernel.reshape(stride, stride, -1, kernel.shape[1])
    layer = nn.Conv2d(*kernel.shape[2:], len(kernel), stride, (len(kernel) - stride) // 2)
    return _filled(layer, kernel.transpose(3, 2, 0, 1), weights["bias"])


def _norm(weights: Tree) -> nn.Module:
    return _filled(nn.LayerNorm(len(weights["bias"]), 1e-6), weights["scale"], weights["bias"])


def _row(tree: Tree, index: int) -> Tree:
    return {key: _row(value, index) for key, value in tree.items()} if isinstance(tree, dict) else tree[index]


def _from_bytes(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1  # channels stay last in memory


class Block(nn.Module):
    def __init__(self, weights: Tree) -> None:
        super().__init__()
        self.norm1, self.qkv = _norm(weights["norm1"]), _dense(weights["qkv"])
        self.mix = _dense(weights["mix"], weights["gain1"])
        self.mlp = nn.Sequential(
            _norm(weights["norm2"]),
            _dense(weights["expand"]),
            nn.GELU(),
            _dense(weights["shrink"], weights["gain2"]),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4).unbind()
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Dinov2(nn.Module):
    """DINOv2 for pictures of one size, so that the positions are resized once."""

    def __init__(self, weights: Tree, taps: tuple[int, ...], height: int, width: int) -> None:
        super().__init__()
        self.taps, self.patches, self.norm = taps, _conv(weights["patches"], _PATCH), _norm(weights["norm"])
        self.blocks = nn.ModuleList(Block(_row(weights["blocks"], index)) for index in range(max(taps)))
        positions = torch.tensor(weights["positions"])[None].permute(0, 3, 1, 2)
        self.positions = F.interpolate(positions, (height // _PATCH, width // _PATCH), mode="bicubic")
        self.class_token = torch.tensor(weights["class_token"])
        self.mean = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
        self.deviation = torch.tensor([0.229, 0.224, 0.225])[:, None, None]

    def forward(self, images: Tensor, extra: Tensor | None = None) -> list[Tensor]:
        x = self.patches(((images + 1) / 2 - self.mean) / self.deviation) + self.positions
        x = (x if extra is None else x + extra).flatten(2).transpose(1, 2)
        x, found = torch.cat([self.class_token.expand(x.shape[0], 1, -1), x], 1), []
        for number, block in enumerate(self.blocks, 1):
            x = block(x)
            if number in self.taps:
                found.append(self.norm(x))
        return found


class Splice(nn.Module):
    """The counterpart of `DinoAnnotator`. It returns the logits of the splice mask."""

    def __init__(self, variables: Tree, height: int, width: int) -> None:
        super().__init__()
        params = dict(variables["params"])
        self.dinov2 = Dinov2(variables["backbone"]["dinov2"]["weights"], (3, 6, 9, 12), height, width)
        self.norm, self.fuse = _norm(params.pop("norm")), _dense(params.pop("fuse"))
        for name in "cells", "spread":  # to the order of `pixel_shuffle`
            order = np.arange(len(params[name]["bias"])).reshape(4, -1).T.ravel()
            params[name] = {key: value[..., order] for key, value in params[name].items()}
        self.layers = nn.ModuleDict(
            {f"{name}_": _conv(each, 2 if name in ("half", "merge") else 1) for name, each in params.items()}
        )

    def forward(self, pixels: Tensor) -> Tensor:
        def layer(name: str, x: Tensor) -> Tensor:
            return self.layers[f"{name}_"](x)

        def enlarge(x: Tensor, shrink: int = 1) -> Tensor:
            return F.interpolate(x, (height // shrink, width // shrink), mode="bilinear")

        images, (height, width) = _from_bytes(pixels), map(int, pixels.shape[1:3])
        x = F.pad(images, (1, 1, 1, 1), "reflect")
        x = (x[..., :-2, 1:-1] + x[..., 2:, 1:-1] + x[..., 1:-1, :-2] + x[..., 1:-1, 2:]) / 4
        half = layer("half", torch.cat([images, 2 * F.softsign(25 * (images - x))], 1)).relu()
        quarter = layer("quarter", layer("merge", half).relu()).relu()
        extra = layer("energy", 0.05 * torch.log(F.avg_pool2d(half, _PATCH // 2) + 0.02))
        x = torch.cat([tokens[:, 1:] for tokens in self.dinov2(images, extra)], -1)
        x = self.norm(self.fuse(x)).relu().unflatten(1, (height // _PATCH, -1)).permute(0, 3, 1, 2)
        cells = F.pixel_shuffle(layer("cells", x + layer("context", x).relu()), 2)
        x = (enlarge(cells, 4) + layer("skip", quarter)).relu()
        x = layer("refine2", x + layer("refine1", x).relu()).relu()
        x = (F.pixel_shuffle(layer("spread", x), 2) + layer("finest", half)).relu()
        return 2 * (enlarge(layer("fine", x)[:, :1]) + enlarge(layer("coarse", cells)[:, :1]) - 1)[:, 0]


class Faces(nn.Module):
    """The `dinov2` encoder of faces."""

    def __init__(self, variables: Tree, height: int, width: int) -> None:
        super().__init__()
        self.dinov2 = Dinov2(variables["backbone"]["dinov2"]["weights"], (4, 9, 12), height, width)

    def forward(self, pixels: Tensor) -> Tensor:
        parts: list[Tensor] = []
        for tokens in self.dinov2(_from_bytes(pixels)):
            side = math.isqrt(int(tokens.shape[1]) - 1)
            patches = tokens[:, 1:].unflatten(1, (side, side))
            face = patches[:, side // 4 : side - side // 8, side // 4 : side - side // 4]
            whole = patches.mean((1, 2))
            parts += tokens[:, 0] / 2, whole / 2, 2 * (face.mean((1, 2)) - whole)
        return 0.2 * torch.cat(parts, -1)


NETWORKS: dict[str, type[nn.Module]] = {"splice": Splice, "faces": Faces}
