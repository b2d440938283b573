"""Imports DINOv2's weights from the layout of Hugging Face `transformers`."""

import hashlib
import itertools
import logging
import math
from collections.abc import Mapping

import flax.linen as nn
import jax
import numpy as np

from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.dinov2 import WIDTH, merge_adapters
from input_pipeline.errors import UsageError

REPOSITORY = "facebook/dinov2-small"
_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"  # exports hold no copy of it


def pretrained_dinov2() -> Tree:
    """The `backbone` collection of a `Dinov2`."""
    path, arrays = hub.read_weights(REPOSITORY)
    if np.shape(arrays.get("embeddings.cls_token", 0)) != (1, 1, WIDTH):
        raise UsageError(f"{path} does not hold the weights of {REPOSITORY}.")
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != _SHA256:
            message = (
                "%s is not the file that the shipped models were trained on, so their scores may be wrong."
            )
            logging.getLogger("magjax").warning(message, path)
    return convert(arrays)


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
    def dense(*names: str) -> Tree:
        kernel, bias = (np.concatenate([arrays[f"{n}.{part}"] for n in names]) for part in ("weight", "bias"))
        return {"kernel": np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1).T, "bias": bias}

    def norm(name: str) -> Tree:
        return {"scale": arrays[f"{name}.weight"], "bias": arrays[f"{name}.bias"]}

    positions = arrays["embeddings.position_embeddings"][0]
    side = math.isqrt(len(positions) - 1)
    weights = {
        "patches": dense("embeddings.patch_embeddings.projection"),
        "positions": positions[1:].reshape(side, side, -1),
        "class_token": arrays["embeddings.cls_token"][0, 0] + positions[0],
        "norm": norm("layernorm"),
    }
    blocks = []
    for index in itertools.takewhile(lambda i: f"encoder.layer.{i}.norm1.bias" in arrays, itertools.count()):
        layer = f"encoder.layer.{index}"
        block = {
            "norm1": norm(f"{layer}.norm1"),
            "qkv": dense(*(f"{layer}.attention.attention.{part}" for part in ("query", "key", "value"))),
            "mix": dense(f"{layer}.attention.output.dense"),
            "gain1": arrays[f"{layer}.layer_scale1.lambda1"],
            "norm2": norm(f"{layer}.norm2"),
            "expand": dense(f"{layer}.mlp.fc1"),
            "shrink": dense(f"{layer}.mlp.fc2"),
            "gain2": arrays[f"{layer}.layer_scale2.lambda1"],
        }
        blocks.append(block)
    return {"weights": weights | {"blocks": jax.tree.map(lambda *parts: np.stack(parts), *blocks)}}
