"""Faster forms of the operations in `layers.Ops`, nearly all for CPUs.

XLA runs matrix products on a CPU several times as fast as its own gradients of convolutions and pooling, so
most of these forms turn those into products.
"""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.layers import Ops, Padding, Tree, depth_to_space, pad, space_to_depth

DTYPES = ("float32", "bfloat16")
_MIN_WORK = 10**6  # A convolution of fewer multiplications does not repay the longer compilation.
_MIN_SUBPIXEL_SIDE = 16  # On a smaller map, summing the taps costs more than it saves.
_MIN_TOKENS = 400  # From here on, the attention scores of all heads no longer fit in the cache.


def on_cpu() -> bool:
    """Says whether JAX computes on a CPU. It follows `jax.default_device`."""
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def ops_for_device(dtype: str = "float32") -> Ops:
    """Returns the fastest operations for the device that JAX computes on."""
    return CpuOps(dtype) if on_cpu() else SubpixelOps(dtype)


class SubpixelOps(Ops):
    """The plain operations with a cheaper upsampling convolution. Accelerators get these."""

    def upsample_conv(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """Equals the plain form in 4/9 of the arithmetic.

        A 3×3 window of the doubled map covers only 2×2 pixels of the small one. So each of the four output
        positions has a 2×2 kernel of summed taps. Reflecting the doubled map repeats the small one's edge.
        """
        if min(x.shape[1:3]) < _MIN_SUBPIXEL_SIDE:
            return super().upsample_conv(x, kernel)

        def merge(taps: jax.Array) -> jax.Array:
            """Turns (3 taps, ..., O) into (2 taps, ..., 2 positions, O)."""
            first = jnp.stack([taps[0] + taps[1], taps[2]])
            second = jnp.stack([taps[0], taps[1] + taps[2]])
            return jnp.stack([first, second], axis=-2)

        merged = merge(merge(kernel).swapaxes(0, 1)).swapaxes(0, 1)
        y = self.conv(pad(x, 1, "edge"), merged.reshape(2, 2, x.shape[-1], -1))
        return depth_to_space(y, 2)[:, 1:-1, 1:-1]


class CpuOps(SubpixelOps):
    """The operations that a CPU gets."""

    def conv(self, x: jax.Array, kernel: jax.Array, stride: int = 1, padding: int = 0) -> jax.Array:
        grouped = kernel.shape[2] < x.shape[-1]
        square, even = kernel.shape[0] == kernel.shape[1], x.shape[1] % 2 == x.shape[2] % 2 == 0
        if stride == 2 and square and even and not grouped:
            return self.conv(space_to_depth(pad(x, padding), 2), _kernel_to_depth(kernel))
        if stride == 1 and x.size // x.shape[-1] * kernel.size < _MIN_WORK:
            return super().conv(x, kernel, stride, padding)
        if grouped and stride == 1 and kernel.shape[2:] == (1, x.shape[-1]) and square:
            return _depthwise(self, padding, x, kernel)
        if grouped:
            return self._conv_by_taps(pad(x, padding), kernel, stride)
        if stride == 1:
            return _conv_by_products(self, pad(x, padding), kernel)
        return super().conv(x, kernel, stride, padding)

    def matmul(self, a: jax.Array, b: jax.Array) -> jax.Array:
        """In bfloat16, this rounds the factors and those of the gradients, and sums in float32."""
        if self.dtype == "float32" or b.ndim > 2:  # Rounding many small matrices costs more than it saves.
            return a @ b
        return _bfloat16_matmul(a.reshape(-1, len(b)), b).reshape(*a.shape[:-1], b.shape[1]).astype(a.dtype)

    def attention(self, q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
        """Takes one head at a time, which speeds up the forward pass only."""
        if q.shape[2] < _MIN_TOKENS:
            return super().attention(q, k, v)

        def one_head(head: tuple[jax.Array, ...]) -> jax.Array:
            scores = head[0] @ head[1]
            shares = jnp.exp(scores - scores.max(-1, keepdims=True))
            return shares @ head[2] / (shares.sum(-1, keepdims=True) - spare * shares[:, :1])

        # XLA's product is fastest on a multiple of 16 columns. The keys are padded with copies of the first,
        # which move no maximum and are taken out of the sum again.
        spare = -q.shape[2] % 16
        queries, keys, values = (x.reshape(-1, *x.shape[2:]) for x in (q, k, v))
        keys = jnp.concatenate([keys, keys[:, :1].repeat(spare, 1)], 1)
        values = jnp.pad(values, ((0, 0), (0, spare), (0, 0)))
        return jax.lax.map(one_head, (queries, keys.mT, values)).reshape(q.shape)

    def max_pool(
        self, x: jax.Array, window: Sequence[int], strides: Sequence[int], padding: Padding = "VALID"
    ) -> jax.Array:
        """Pools one axis at a time, for a gradient about five times as fast. Equal maxima share it."""
        if isinstance(padding, str):
            padding = jax.lax.padtype_to_pads(x.shape[1:-1], window, strides, padding)
        x = jnp.pad(x, [(0, 0), *padding, (0, 0)], constant_values=-jnp.inf)
        for axis, (size, stride) in enumerate(zip(window, strides, strict=True), start=1):
            reach = x.shape[axis] - size + 1
            shifted = (jax.lax.slice_in_dim(x, i, i + reach, stride, axis) for i in range(size))
            x = functools.reduce(jnp.maximum, shifted)
        return x

    def cast(self, x: jax.Array) -> jax.Array:
        """Leaves the map as it is, since a CPU has no bfloat16 arithmetic outside products."""
        return x

    def _conv_by_taps(self, x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
        """Computes a grouped convolution as a sum over the kernel's taps."""
        rows, columns, inputs, outputs = kernel.shape
        groups = x.shape[-1] // inputs
        h, w = x.shape[1] - rows + 1, x.shape[2] - columns + 1

        def tap(i: int, j: int) -> jax.Array:
            window = x[:, i : i + h : stride, j : j + w : stride]
            if inputs == 1:  # It is depthwise.
                return window.repeat(outputs // groups, -1) * kernel[i, j, 0]
            pair = window.reshape(*window.shape[:3], groups, inputs), kernel[i, j].reshape(inputs, groups, -1)
            y = self._in_dtype(functools.partial(jnp.einsum, "nhwgi,igo->nhwgo"), *pair)
            return y.reshape(*window.shape[:3], outputs)

        return functools.reduce(jnp.add, (tap(i, j) for i in range(rows) for j in range(columns)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _depthwise(ops: CpuOps, padding: int, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves each channel alone. JAX's own gradient would keep a copy of the map for every tap."""
    return ops._conv_by_taps(pad(x, padding), kernel, 1)


def _depthwise_gradients(ops: CpuOps, padding: int, saved: tuple[jax.Array, ...], g: jax.Array) -> Tree:
    (x, kernel), size = saved, len(saved[1])
    x = pad(jax.lax.optimization_barrier((x, g))[0], padding)  # Otherwise XLA cuts the windows at once.

    def of_tap(tap: jax.Array) -> jax.Array:
        return (jax.lax.dynamic_slice(x, (0, tap // size, tap % size, 0), g.shape) * g).sum((0, 1, 2))

    dx = ops._conv_by_taps(pad(g, size - 1 - padding), kernel[::-1, ::-1], 1)
    return dx, jax.lax.map(of_tap, jnp.arange(size * size)).reshape(kernel.shape)


_depthwise.defvjp(
    lambda ops, padding, *inputs: (_depthwise(ops, padding, *inputs), inputs), _depthwise_gradients
)


def recomputed(module: nn.Module, method: str, x: jax.Array, *static: Any) -> jax.Array:
    """Calls a compact method of a module in training, and calls it again for its gradient, to save memory.

    Under `nn.remat`, XLA would make the second call on a CPU at once, and keep its results. Here it has to
    wait, since its input seems to depend on the gradient.
    """
    unbound = module.clone(parent=None)

    def apply(variables: Tree, x: jax.Array) -> Tree:
        return unbound.apply(variables, x, *static, method=method, mutable="batch_stats")

    def gradients(inputs: Tree, g: Tree) -> Tree:
        return jax.vjp(apply, inputs[0], inputs[1] + 0 * g[0].ravel()[0])[1](g)

    twice = jax.custom_vjp(apply)
    twice.defvjp(lambda *inputs: (apply(*inputs), inputs), gradients)
    y, changed = twice(module.variables, x)
    for name, statistics in changed["batch_stats"].items():
        module.put_variable("batch_stats", name, jax.lax.stop_gradient(statistics))
    return y


def _kernel_to_depth(kernel: jax.Array) -> jax.Array:
    """Returns the kernel of half the size that does on `space_to_depth(x, 2)` what this does at stride 2."""
    if len(kernel) % 2:
        kernel = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0)))
    half = len(kernel) // 2
    regrouped = kernel.reshape(half, 2, half, 2, *kernel.shape[2:]).swapaxes(1, 2)
    return regrouped.reshape(half, half, -1, kernel.shape[-1])


# Convolutions of stride 1 without padding, as matrix products.


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _conv_by_products(ops: Ops, x: jax.Array, kernel: jax.Array) -> jax.Array:
    if _suits_winograd(ops, x, kernel):
        return _winograd(x, kernel)
    if _is_large(x):
        return Ops(ops.dtype).conv(x, kernel)
    rows, columns, _, outputs = kernel.shape
    y = ops.matmul(_im2col(x, rows, columns), kernel.reshape(-1, outputs))
    return y.reshape(x.shape[0], x.shape[1] - rows + 1, x.shape[2] - columns + 1, outputs)


def _conv_gradients(ops: Ops, saved: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    rows, columns, inputs, outputs = kernel.shape
    flat = g.reshape(-1, outputs)
    wide = jnp.pad(g, ((0, 0), (rows - 1, rows - 1), (columns - 1, columns - 1), (0, 0)))
    if _suits_winograd(ops, x, kernel):
        return _winograd(wide, _flipped(kernel)), _winograd_kernel_gradient(x, g)
    if _is_large(x):
        dx = Ops(ops.dtype).conv(wide, _flipped(kernel))
    else:
        taps = ops.matmul(flat, kernel.reshape(-1, outputs).T).reshape(*g.shape[:3], rows, columns, inputs)
        shifted = (
            jnp.pad(taps[:, :, :, i, j], ((0, 0), (i, rows - 1 - i), (j, columns - 1 - j), (0, 0)))
            for i in range(rows)
            for j in range(columns)
        )
        dx = functools.reduce(jnp.add, shifted)
    if _is_large(x) and outputs < inputs:  # The windows of the narrower side are the cheaper ones to copy.
        dkernel = ops.matmul(_im2col(wide, rows, columns).T, x.reshape(-1, inputs))
        return dx, _flipped(dkernel.reshape(rows, columns, outputs, inputs))
    return dx, ops.matmul(_im2col(x, rows, columns).T, flat).reshape(kernel.shape)


_conv_by_products.defvjp(lambda ops, *inputs: (_conv_by_products(ops, *inputs), inputs), _conv_gradients)


def _flipped(kernel: jax.Array) -> jax.Array:
    """Returns the kernel of the transposed convolution."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _im2col(x: jax.Array, rows: int, columns: int) -> jax.Array:
    """Returns each window of a map as one row: (N·H'·W', rows·columns·C)."""
    h, w = x.shape[1] - rows + 1, x.shape[2] - columns + 1
    taps = [x[:, i : i + h, j : j + w] for i in range(rows) for j in range(columns)]
    return jnp.concatenate(taps, axis=-1).reshape(-1, rows * columns * x.shape[-1])


def _is_large(x: jax.Array) -> bool:
    """On a large map, XLA's own forward convolution is faster than a copy of every window."""
    return x.shape[1] * x.shape[2] > 48 * 48


# Winograd's minimal filtering (Lavin and Gray 2016). A tile of the input and the kernel are read as
# polynomials, evaluated at a few points, multiplied there, and interpolated back. That takes a quarter to two
# fifths of the multiplications, and each transform is one matrix product.

_POINTS = (0, 1, -1, 0.5, -2)  # Infinity is the last point. These keep float32's error under 1e-5.
_TILES = {2: 4, 3: 4, 4: 3}  # For each kernel size, this many outputs lie along a tile's side.


def _suits_winograd(ops: Ops, x: jax.Array, kernel: jax.Array) -> bool:
    """The transforms are repaid only by many channels and pixels, and they need float32's digits."""
    rows, columns, inputs, outputs = kernel.shape
    factor = 2 if rows == 2 else 1  # A 2×2 kernel saves the least.
    enough = min(inputs, outputs) >= 64 * factor and x.size // inputs >= 900 * factor
    return rows == columns and rows in _TILES and enough and ops.dtype == "float32"


def _winograd(x: jax.Array, kernel: jax.Array) -> jax.Array:
    size, _, inputs, outputs = kernel.shape
    tile = _TILES[size]
    _, of_kernel, of_output = _transforms(size)
    height, width = (side - size + 1 for side in x.shape[1:3])
    rows, columns = -(-height // tile), -(-width // tile)
    evaluated_kernel = (of_kernel @ kernel.reshape(size * size, -1)).reshape(-1, inputs, outputs)
    products = _evaluated_tiles(x, size) @ evaluated_kernel
    y = of_output.T @ products.reshape(len(products), -1)
    y = y.reshape(tile, tile, len(x), rows, columns, outputs).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(len(x), rows * tile, -1, outputs)[:, :height, :width]


def _winograd_kernel_gradient(x: jax.Array, g: jax.Array) -> jax.Array:
    size = x.shape[1] - g.shape[1] + 1
    _, of_kernel, of_output = _transforms(size)
    tiles = _tiles(g, _TILES[size], _TILES[size])
    spread = (of_output @ tiles.reshape(len(tiles), -1)).reshape(-1, *tiles.shape[1:])
    products = _evaluated_tiles(x, size).mT @ spread
    return (of_kernel.T @ products.reshape(len(products), -1)).reshape(size, size, *products.shape[1:])


def _evaluated_tiles(x: jax.Array, size: int) -> jax.Array:
    """Returns each tile's values at the points: (points², tiles, C)."""
    tiles = _tiles(x, _TILES[size], _TILES[size] + size - 1)
    return (_transforms(size)[0] @ tiles.reshape(len(tiles), -1)).reshape(tiles.shape)


def _tiles(x: jax.Array, stride: int, side: int) -> jax.Array:
    """Returns each position of every tile, with zeros past the map's end: (side², tiles, C)."""
    spare = [-(length - side) % stride for length in x.shape[1:3]]
    x = jnp.pad(x, ((0, 0), (0, spare[0]), (0, spare[1]), (0, 0)))
    height, width = (length - side + 1 for length in x.shape[1:3])
    parts = [x[:, i : i + height : stride, j : j + width : stride] for i in range(side) for j in range(side)]
    return jnp.stack(parts).reshape(side * side, -1, x.shape[-1])


@functools.cache
def _transforms(size: int) -> tuple[np.ndarray, ...]:
    """Returns the matrices that transform an input tile, a kernel and an output tile along both axes."""
    count = _TILES[size] + size - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: count - 1], terms, increasing=True), np.eye(terms)[-1]])

    along_one = np.linalg.inv(evaluation(count)).T, evaluation(size), evaluation(_TILES[size])
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in along_one)


# Products of bfloat16 matrices.


@jax.custom_vjp
def _bfloat16_matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    halves = _row_major(a.astype(jnp.bfloat16)), _row_major(b.astype(jnp.bfloat16))
    return _row_major(jnp.matmul(*halves, preferred_element_type=jnp.float32))


def _matmul_gradients(factors: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b = factors
    return _bfloat16_matmul(g, b.T).astype(a.dtype), _bfloat16_matmul(a.T, g).astype(b.dtype)


_bfloat16_matmul.defvjp(lambda a, b: (_bfloat16_matmul(a, b), (a, b)), _matmul_gradients)


def _row_major(x: jax.Array) -> jax.Array:
    """XLA's CPU kernel for bfloat16 takes no transposed matrix, so no transpose may be folded into it."""
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)
