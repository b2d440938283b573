"""Community Forensics (Park and Owens 2025), a detector of generated pictures: timm's ViT with one output."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
import numpy as np
from PIL import Image
from scipy.special import expit

from forensics_base.errors import UsageError
from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.dinov2 import Dinov2
from forensics_core.nn.layers import from_bytes

FILE = "model.safetensors"
_RESIZED = {224: 256, 384: 440}  # the short side, by the side of the crop


def load(model: str) -> Callable[[np.ndarray], float]:
    """From a folder or a name on the hub to a function of upright uint8 (H, W, 3). Raises `UsageError`."""
    local = os.path.isdir(model)
    path, arrays = hub.read_weights(
        "OwensLab/commfor-model-384" if local else model, str(Path(model, FILE)) * local
    )
    try:
        weights, head = convert(arrays)
        patch = math.isqrt(len(weights["patches"]["kernel"]) // 3)
        side = patch * len(weights["positions"])
        if side not in _RESIZED or head["kernel"].shape[1] != 1:
            raise ValueError
    except (KeyError, ValueError, TypeError) as error:
        raise UsageError(f"{path} does not hold the weights of Community Forensics.") from error
    forward = functools.partial(jax.jit(_logit, static_argnums=0), patch, *jax.device_put((weights, head)))
    return lambda pixels: float(expit(forward(prepared(pixels, side))))


def _logit(patch: int, weights: Tree, head: Tree, pixels: jax.Array) -> jax.Array:
    network = Dinov2((len(weights["blocks"]["gain1"]),), patch=patch)
    tokens: Tree = network.apply({"backbone": {"weights": weights}}, from_bytes(pixels[None]))
    return (tokens[0][0, 0] @ head["kernel"] + head["bias"])[0]


def prepared(pixels: np.ndarray, side: int) -> np.ndarray:
    """As its authors test it: torchvision's `Resize` and `CenterCrop`. Only the crop is computed."""
    size = np.array(pixels.shape[1::-1])
    resized = _RESIZED[side] * size // size.min()
    corner = np.round((resized - side) / 2)
    left, top, right, bottom = (np.array([corner, corner + side]) * size / resized).ravel()
    return np.asarray(
        Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))
    )


def convert(arrays: Mapping[str, np.ndarray]) -> tuple[Tree, Tree]:
    """From timm's layout to a `Dinov2`'s weights, and the head."""

    def dense(name: str) -> Tree:
        kernel = arrays[f"vit.{name}.weight"]
        return {
            "kernel": np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1).T,
            "bias": arrays[f"vit.{name}.bias"],
        }

    def norm(name: str) -> Tree:
        return {"scale": arrays[f"vit.{name}.weight"], "bias": arrays[f"vit.{name}.bias"]}

    positions = arrays["vit.pos_embed"][0]
    side, ones = math.isqrt(len(positions) - 1), np.ones_like(positions[0])
    layers = {"qkv": "attn.qkv", "mix": "attn.proj", "expand": "mlp.fc1", "shrink": "mlp.fc2"}
    blocks = [
        {ours: dense(f"blocks.{index}.{theirs}") for ours, theirs in layers.items()}
        | {name: norm(f"blocks.{index}.{name}") for name in ("norm1", "norm2")}
        | {"gain1": ones, "gain2": ones}
        for index in itertools.takewhile(lambda i: f"vit.blocks.{i}.norm1.bias" in arrays, itertools.count())
    ]
    weights = {
        "patches": dense("patch_embed.proj"),
        "positions": positions[1:].reshape(side, side, -1),
        "class_token": arrays["vit.cls_token"][0, 0] + positions[0],
        "norm": norm("norm"),
        "blocks": jax.tree.map(lambda *parts: np.stack(parts), *blocks),
    }
    return weights, dense("head")
