"""Imports DINOv2's weights from the layout of Hugging Face `transformers`."""

import hashlib
import logging
import math
from collections.abc import Mapping
from pathlib import Path

import flax.linen as nn
import numpy as np

from forensics_base.errors import UsageError
from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.dinov2 import WIDTH, merge_adapters

REPOSITORY = "facebook/dinov2-small"
_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"  # exports hold no copy of it


def pretrained_dinov2() -> Tree:
    """The `backbone` collection of a `Dinov2`."""
    path, arrays = hub.read_weights(REPOSITORY)
    if np.shape(arrays.get("embeddings.cls_token", 0)) != (1, 1, WIDTH):
        raise UsageError(f"{path} does not hold the weights of {REPOSITORY}.")
    # The hub's cache names a file by its digest, which saves reading it again.
    if path.resolve().name != _SHA256 and _digest(path) != _SHA256:
        message = "%s is not the file that the shipped models were trained on, so their scores may be wrong."
        logging.getLogger("magjax").warning(message, path)
    return convert(arrays)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Adapted(nn.Module):
    """A network that holds a `Dinov2` of this rank, under the name `dinov2`."""

    rank: int = 16

    def frozen_variables(self) -> Tree:
        return {"backbone": {"dinov2": pretrained_dinov2()}}

    def for_inference(self, variables: Tree) -> tuple[nn.Module, Tree]:
        params = dict(variables["params"])
        merged = merge_adapters(variables["backbone"]["dinov2"], params.pop("dinov2", {}))
        return self.clone(rank=0), variables | {"params": params, "backbone": {"dinov2": merged}}


def convert(arrays: Mapping[str, np.ndarray]) -> Tree:
    """Each block's arrays are copied once, and the kernels are transposed views."""

    def stacked(*names: str) -> np.ndarray:
        """(blocks, ...), with those of one block end to end."""
        joined = np.concatenate([arrays[f"encoder.layer.{i}.{name}"] for i in range(depth) for name in names])
        return joined.reshape(depth, -1, *joined.shape[1:])

    def dense(*names: str) -> Tree:
        kernel, bias = (stacked(*(f"{name}.{part}" for name in names)) for part in ("weight", "bias"))
        return {"kernel": kernel.mT, "bias": bias}

    def norm(name: str) -> Tree:
        return {"scale": stacked(f"{name}.weight"), "bias": stacked(f"{name}.bias")}

    depth = sum(name.endswith(".norm1.bias") for name in arrays)
    kernel, bias = (arrays[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    positions = arrays["embeddings.position_embeddings"][0]
    side = math.isqrt(len(positions) - 1)
    blocks = {
        "norm1": norm("norm1"),
        "qkv": dense(*(f"attention.attention.{part}" for part in ("query", "key", "value"))),
        "mix": dense("attention.output.dense"),
        "gain1": stacked("layer_scale1.lambda1"),
        "norm2": norm("norm2"),
        "expand": dense("mlp.fc1"),
        "shrink": dense("mlp.fc2"),
        "gain2": stacked("layer_scale2.lambda1"),
    }
    weights = {
        "patches": {"kernel": np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1).T, "bias": bias},
        "positions": positions[1:].reshape(side, side, -1),
        "class_token": arrays["embeddings.cls_token"][0, 0] + positions[0],
        "norm": {"scale": arrays["layernorm.weight"], "bias": arrays["layernorm.bias"]},
        "blocks": blocks,
    }
    return {"weights": weights}
