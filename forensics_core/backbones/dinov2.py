"""DINOv2 (Oquab et al. 2023), frozen, with optional low-rank adapters (Hu et al. 2021) and tuned norms.

The pretrained values are the Flax collection `backbone`. Only what is added to them is in `params`.
"""

import functools
import hashlib
import logging
import math
from collections.abc import Sequence
from operator import add, itemgetter

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from forensics_base.errors import UsageError
from forensics_core.backbones import StateDict, imagenet_scale, read_weights, require_array
from forensics_core.layers import Ops, Tree, space_to_depth

REPOSITORY = "facebook/dinov2-small"
PATCH = 14
WIDTHS = {"small": 384, "base": 768}
_SHA256 = {  # Exports hold no copy of these files.
    "small": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "base": "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
}
_NORMS = "norm1", "norm2"
_HEAD_WIDTH = 64
_ADAPTER_GAIN = 0.4  # Adapters should learn more slowly than a head that starts from nothing.


class Dinov2(nn.Module):
    """A vision transformer. With another `patch` size and layer scales of 1, it is a plain ViT."""

    taps: Sequence[int] = (12,)  # These blocks' outputs are returned. The first block is 1.
    rank: int = 0
    patch: int = PATCH
    ops: Ops = Ops()
    tuned_norms: bool = False  # The blocks' layer norms are trained too.

    @nn.compact
    def __call__(self, images: jax.Array, extra: jax.Array | None = None) -> list[jax.Array]:
        """Turns (N, H, W, 3) in [-1, 1] into each tap's normed tokens, (N, 1 + H/14 · W/14, width).

        The class token is first. `extra`, (N, H/14, W/14, width), is added to the patch embeddings.
        """
        weights: Tree = self.get_variable("backbone", "weights")
        if self.tuned_norms:
            norms = {name: weights["blocks"][name] for name in _NORMS}
            changes = self.param("norms", lambda _: jax.tree.map(jnp.zeros_like, norms))
            weights = weights | {"blocks": _with_norms(weights["blocks"], changes)}
        patches = space_to_depth(imagenet_scale(images), self.patch)
        x = self._dense(patches, weights["patches"], "patches")
        x += _resized(weights["positions"], *x.shape[1:3])
        x = (x if extra is None else x + extra).reshape(len(x), -1, x.shape[-1])
        x = jnp.concatenate([jnp.broadcast_to(weights["class_token"], x[:, :1].shape), x], axis=1)

        if self.rank:
            found = {}
            for index in range(max(self.taps)):
                x = self._block(x, jax.tree.map(itemgetter(index), weights["blocks"]), f"block{index + 1}")
                found[index + 1] = x
        else:
            found = self._looped(x, weights["blocks"])
        return [_norm(found[number], weights["norm"]) for number in self.taps]

    def _looped(self, x: jax.Array, blocks: Tree) -> dict[int, jax.Array]:
        """Returns each tap's tokens from a loop, since one block compiles far faster than twelve."""

        def step(carried: Tree, given: Tree) -> tuple[Tree, None]:
            (x, found), (block, slot) = carried, given
            x = self._block(x, block, "")
            return (x, jax.lax.dynamic_update_index_in_dim(found, x, slot, 0)), None

        taps = sorted(self.taps)
        slots = np.searchsorted(taps, np.arange(taps[-1]) + 1)  # A block writes to the next tap's slot.
        blocks = jax.tree.map(lambda stacked: stacked[: taps[-1]], blocks)
        (_, found), _ = jax.lax.scan(
            step, (x, jnp.zeros_like(x, shape=(len(taps), *x.shape))), (blocks, slots)
        )
        return {number: found[taps.index(number)] for number in taps}

    def _block(self, x: jax.Array, weights: Tree, name: str) -> jax.Array:
        def dense(inputs: jax.Array, layer: str) -> jax.Array:
            return self._dense(inputs, weights[layer], f"{name}_{layer}")

        qkv = dense(_norm(x, weights["norm1"]), "qkv")
        q, k, v = qkv.reshape(*x.shape[:2], 3, -1, _HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
        # With adapters the network is being trained, and the plain form has the faster gradient.
        attention = Ops.attention if self.rank else type(self.ops).attention
        heads = attention(self.ops, q * _HEAD_WIDTH**-0.5, k, v)
        x += weights["gain1"] * dense(heads.swapaxes(1, 2).reshape(x.shape), "mix")
        hidden = dense(_norm(x, weights["norm2"]), "expand")
        # jax.nn.gelu's exact form goes through erfc, which takes twice as long on a CPU.
        hidden *= 0.5 + 0.5 * jax.lax.erf(hidden * math.sqrt(0.5))
        return x + weights["gain2"] * dense(hidden, "shrink")

    def _dense(self, x: jax.Array, weights: Tree, name: str) -> jax.Array:
        inputs, outputs = weights["kernel"].shape
        flat = x.reshape(-1, inputs)
        if self.rank:
            down = self.param(f"{name}_down", nn.initializers.normal(0.5 / inputs**0.5), (inputs, self.rank))
            up = self.param(f"{name}_up", nn.initializers.zeros, (self.rank, outputs))
            y = adapted_matmul(self.ops, flat, weights["kernel"], down, _ADAPTER_GAIN * up)
        else:
            y = self.ops.matmul(flat, weights["kernel"])
        return y.reshape(*x.shape[:-1], outputs) + weights["bias"]


def merge_adapters(backbone: Tree, params: Tree) -> Tree:
    """Returns a `backbone` with which the faster `Dinov2` of rank 0 equals the adapted one."""

    def merged(layer: Tree, *names: str) -> Tree:
        """Adds the named adapters to a stack of layers, of which only the first few may have any."""
        if not (names := tuple(name for name in names if f"{name}_down" in params)):
            return layer
        frozen = np.asarray(layer["kernel"], np.float32).reshape(-1, *layer["kernel"].shape[-2:])
        kernels = _aligned(frozen.shape)
        for given, kernel in zip(frozen, kernels, strict=True):
            cv2.transpose(given.T, kernel)  # This copies a transposed view far faster than NumPy.
        for name, kernel in zip(names, kernels, strict=False):
            kernel += _ADAPTER_GAIN * np.asarray(params[f"{name}_down"]) @ np.asarray(params[f"{name}_up"])
        return layer | {"kernel": kernels.reshape(layer["kernel"].shape)}

    weights, numbers = backbone["weights"], range(1, len(backbone["weights"]["blocks"]["gain1"]) + 1)
    blocks = {
        name: merged(layer, *(f"block{number}_{name}" for number in numbers))
        for name, layer in weights["blocks"].items()
    }
    blocks = _with_norms(blocks, params.get("norms", {}))
    return {"weights": weights | {"patches": merged(weights["patches"], "patches"), "blocks": blocks}}


def stored_adapters(arrays: StateDict, shapes: Tree, path: str) -> Tree:
    """Returns `params` like `shapes` from the weights of any task's export. Raises `UsageError`.

    Norms that the export did not tune start unchanged.
    """
    stored = {name.partition("/dinov2/")[2]: array for name, array in arrays.items() if "/dinov2/" in name}
    if not stored:
        raise UsageError(f"{path} holds no adapters of DINOv2.")
    if "norms" not in shapes and any(name.startswith("norms/") for name in stored):
        raise UsageError(f"{path} has tuned norms, so set tuned_norms too.")
    found = {}
    for name, wanted in flatten_dict(shapes, sep="/").items():
        array = stored.get(name, np.zeros(wanted.shape, np.float32) if name.startswith("norms/") else None)
        found[name] = require_array(array, name, wanted.shape, path)
    return unflatten_dict(found, sep="/")


def _with_norms(blocks: Tree, changes: Tree) -> Tree:
    return blocks | {name: jax.tree.map(add, blocks[name], change) for name, change in changes.items()}


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Returns an empty array at a multiple of 64 bytes, which JAX takes over on a CPU without a copy."""
    room = np.empty(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _norm(x: jax.Array, weights: Tree) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-6)
    return centred * scale * weights["scale"] + weights["bias"]


def _resized(positions: jax.Array, rows: int, columns: int) -> jax.Array:
    """Resizes the position embeddings with PyTorch's bicubic filter, which differs from JAX's."""
    down, across = (_bicubic(len(positions), count) for count in (rows, columns))
    return jnp.einsum("ri,cj,ijd->rcd", down, across, positions)


def _bicubic(old: int, new: int) -> jax.Array:
    """Returns the weights, (new, old), of Keys' filter with a = −0.75. `new` may be a symbolic size."""
    taps = np.arange(-2, old + 2)  # Those past an end repeat it.
    d = jnp.abs((jnp.arange(new)[:, None] + 0.5) * old / new - 0.5 - taps)
    weights = jnp.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (jnp.minimum(d, 2) - 2) ** 2)
    return jnp.matmul(weights, np.eye(old, dtype=np.float32)[taps.clip(0, old - 1)], precision="highest")


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def adapted_matmul(ops: Ops, x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array) -> jax.Array:
    """Equals `x @ frozen + x @ down @ up` in one large product each way. `frozen` gets no gradient."""
    return ops.matmul(x, frozen + down @ up)


def _adapted_forward(ops: Ops, x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array) -> Tree:
    merged = frozen + down @ up
    return ops.matmul(x, merged), (x, merged, down, up)


def _adapted_backward(ops: Ops, saved: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array | None, ...]:
    x, merged, down, up = saved
    # The barriers make XLA transpose the thin factors, which is cheap, and not the wide ones.
    thin_g, thin_x = jax.lax.optimization_barrier((ops.matmul(g, up.T).T, ops.matmul(x, down).T))
    d_down = jax.lax.optimization_barrier(ops.matmul(thin_g, x)).T
    return ops.matmul(g, merged.T), None, d_down, ops.matmul(thin_x, g)


adapted_matmul.defvjp(_adapted_forward, _adapted_backward)


def pretrained_dinov2(size: str = "small") -> Tree:
    """Returns the `backbone` collection of a `Dinov2`."""
    if size not in WIDTHS:
        raise UsageError(f"dinov2_size must be {' or '.join(WIDTHS)}, not {size!r}.")
    path, arrays = read_weights(repository := f"facebook/dinov2-{size}")
    if np.shape(arrays.get("embeddings.cls_token", 0)) != (1, 1, WIDTHS[size]):
        raise UsageError(f"{path} does not hold the weights of {repository}.")
    # The hub's cache names a file by its digest, which saves reading it again.
    wanted = _SHA256[size]
    if path.resolve().name != wanted and hashlib.sha256(path.read_bytes()).hexdigest() != wanted:
        message = "%s is not the file that the shipped models were trained on, so their scores may be wrong."
        logging.getLogger("magjax").warning(message, path)
    return from_transformers(arrays)


class WithDinov2(nn.Module):
    """The base of a network that holds a `Dinov2` with these fields, under the name `dinov2`."""

    rank: int = 16
    ops: Ops = Ops()
    dinov2_size: str = "small"
    tuned_norms: bool = False

    @nn.nowrap
    def backbone(self, taps: Sequence[int]) -> Dinov2:
        """Makes the submodule."""
        return Dinov2(taps, self.rank, ops=self.ops, tuned_norms=self.tuned_norms, name="dinov2")

    def frozen_variables(self) -> Tree:
        """Returns the pretrained backbone."""
        return {"backbone": {"dinov2": pretrained_dinov2(self.dinov2_size)}}

    def for_inference(self, variables: Tree) -> tuple[nn.Module, Tree]:
        """Returns this network with its adapters merged into the backbone."""
        params = dict(variables["params"])
        merged = merge_adapters(variables["backbone"]["dinov2"], params.pop("dinov2", {}))
        plain = self.clone(rank=0, tuned_norms=False)
        return plain, variables | {"params": params, "backbone": {"dinov2": merged}}


def from_transformers(arrays: StateDict) -> Tree:
    """Imports the layout of Hugging Face `transformers`. The kernels are transposed views."""

    def stacked(*names: str) -> np.ndarray:
        """Returns (blocks, ...), with the named arrays of one block end to end."""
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
