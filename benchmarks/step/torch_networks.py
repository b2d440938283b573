"""The papers' networks in PyTorch, as functions of weights under the Flax modules' names. Maps are NCHW."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Any]


def _finish(y: Tensor, weights: Weights) -> Tensor:
    """Instance norm as a group norm, which unlike InstanceNorm2d stays in channels-last."""
    return F.group_norm(y, y.shape[1], weights["scale"], weights["bias"]) if "scale" in weights else y


def _layer(x: Tensor, weights: Weights, stride: int, padding: int) -> Tensor:
    bias = None if "scale" in weights else weights["bias"]
    return _finish(F.conv2d(x, weights["kernel"], bias, stride, padding), weights)


def _doubled(x: Tensor) -> Tensor:
    """Compiled, the gradient of `interpolate` is made of atomic additions, and fails on a 1×1 map."""
    if not torch.compiler.is_compiling():
        return F.interpolate(x, scale_factor=2.0)
    n, c, h, w = x.shape
    return x[:, :, :, None, :, None].expand(n, c, h, 2, w, 2).reshape(n, c, 2 * h, 2 * w)


def unet(weights: Weights, x: Tensor) -> Tensor:
    depth, encoded = len(weights) // 2, []
    for level in range(depth):
        x = _layer(F.leaky_relu(x, 0.2) if level else x, weights[f"conv{level}"], 2, 1)
        encoded.append(x)
    for level in range(depth):
        x = torch.cat([x, encoded[-1 - level]], 1) if level else x
        doubled = _doubled(F.relu(x)).contiguous(memory_format=torch.channels_last)
        x = _layer(F.pad(doubled, (1, 1, 1, 1), "reflect"), weights[f"up{level}"], 1, 0)
    return x


def patchgan(weights: Weights, x: Tensor) -> Tensor:
    for level, stride in enumerate((2, 2, 2, 1)):
        x = F.leaky_relu(_layer(x, weights[f"conv{level}"], stride, 1), 0.2, inplace=True)
    return _layer(x, weights["conv4"], 1, 1)


def qnet(weights: Weights, x: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the quality and domain logits of standardised pictures."""
    for stage, count in enumerate((2, 2, 3, 3, 3), start=1):
        for layer in range(1, count + 1):
            x = F.relu(_layer(x, weights["vgg16"][f"conv{stage}_{layer}"], 1, 1), inplace=True)
        x = F.max_pool2d(x, 2)
    q = x.mean((2, 3))

    def head(name: str, x: Tensor) -> Tensor:
        for layer in "fc1", "fc2", "fc3":
            x = torch.addmm(
                weights[name][layer]["bias"],
                x if layer == "fc1" else F.relu(x),
                weights[name][layer]["kernel"],
            )
        return x

    return head("score", q).softmax(1)[:, 1], head("domain", (1 + alpha) * q.detach() - alpha * q)
