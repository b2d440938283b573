"""Convolutions whose CPU gradients are matrix products, which XLA runs several times as fast as its own.

Images are (N, H, W, C) and kernels (KH, KW, C / groups, O), which says how many groups there are.
"""

import functools

import jax
import jax.numpy as jnp

from forensics_core.nn import winograd
from forensics_core.nn.platforms import on_cpu
from forensics_core.nn.precision import is_mixed, mixed, product

_LEAST_WORK = 10**6  # multiplications; less does not repay the longer compilation


def plain_conv(x: jax.Array, kernel: jax.Array, stride: int = 1, padding: int = 0) -> jax.Array:
    def apply(x: jax.Array, kernel: jax.Array) -> jax.Array:
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            (stride,) * 2,
            [(padding,) * 2] * 2,
            dimension_numbers=layout,
            feature_group_count=x.shape[-1] // kernel.shape[2],
        )

    return mixed(apply, x, kernel)


def conv(x: jax.Array, kernel: jax.Array, padding: int = 0) -> jax.Array:
    """Equals `plain_conv` of stride 1, which is what accelerators get."""
    if not on_cpu() or x.size // x.shape[-1] * kernel.size < _LEAST_WORK:
        return plain_conv(x, kernel, padding=padding)
    return (_by_products if kernel.shape[2] == x.shape[-1] else _by_taps)(pad(x, padding), kernel)


def halving_conv(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `plain_conv` of stride 2 that halves the size. Space-to-depth halves the kernel too."""
    padding, half, odd = (len(kernel) - 1) // 2, (len(kernel) + 1) // 2, len(kernel) % 2
    if on_cpu() and kernel.shape[2] < x.shape[-1]:
        return _by_taps(pad(x, padding), kernel, stride=2)
    if not on_cpu() or x.shape[1] % 2 or x.shape[2] % 2:
        return plain_conv(x, kernel, stride=2, padding=padding)
    even = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))) if odd else kernel
    regrouped = even.reshape(half, 2, half, 2, *kernel.shape[2:]).swapaxes(1, 2)
    return conv(space_to_depth(pad(x, padding), 2), regrouped.reshape(half, half, -1, kernel.shape[-1]))


def pad(x: jax.Array, width: int, mode: str = "constant") -> jax.Array:
    return jnp.pad(x, ((0, 0), (width, width), (width, width), (0, 0)), mode) if width else x


def space_to_depth(x: jax.Array, block: int) -> jax.Array:
    n, h, w, c = x.shape
    blocks = x.reshape(n, h // block, block, w // block, block * c).swapaxes(2, 3)
    return blocks.reshape(n, h // block, w // block, -1)


def depth_to_space(x: jax.Array, block: int) -> jax.Array:
    n, h, w, c = x.shape
    return x.reshape(n, h, w, block, c // block).swapaxes(2, 3).reshape(n, h * block, w * block, -1)


def _windows(x: jax.Array, rows: int, columns: int) -> jax.Array:
    """Each window of x as one row: (N·H'·W', rows·columns·C)."""
    h, w = x.shape[1] - rows + 1, x.shape[2] - columns + 1
    taps = [x[:, i : i + h, j : j + w] for i in range(rows) for j in range(columns)]
    return jnp.concatenate(taps, axis=-1).reshape(-1, rows * columns * x.shape[-1])


def _by_taps(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
    """A convolution in groups, as a sum over the kernel's taps."""
    rows, columns, inputs, outputs = kernel.shape
    groups, h, w = x.shape[-1] // inputs, x.shape[1] - rows + 1, x.shape[2] - columns + 1

    def tap(i: int, j: int) -> jax.Array:
        window = x[:, i : i + h : stride, j : j + w : stride]
        if inputs == 1:  # depthwise
            return window.repeat(outputs // groups, -1) * kernel[i, j, 0]
        pair = window.reshape(*window.shape[:3], groups, inputs), kernel[i, j].reshape(inputs, groups, -1)
        return mixed(functools.partial(jnp.einsum, "nhwgi,igo->nhwgo"), *pair).reshape(
            *window.shape[:3], outputs
        )

    return functools.reduce(jnp.add, (tap(i, j) for i in range(rows) for j in range(columns)))


def _is_large(x: jax.Array) -> bool:
    """Large maps do not repay a copy of every window, where XLA's forward convolution can do without."""
    return x.shape[1] * x.shape[2] > 48 * 48


def _suits_winograd(x: jax.Array, kernel: jax.Array) -> bool:
    """Its transforms are repaid only by many channels and pixels, and need float32's digits."""
    rows, columns, inputs, outputs = kernel.shape
    least = 2 if rows == 2 else 1  # 2×2 kernels save the least
    enough = min(inputs, outputs) >= 64 * least and x.size // inputs >= 900 * least
    return rows == columns and rows in winograd.TILES and enough and not is_mixed()


@jax.custom_vjp
def _by_products(x: jax.Array, kernel: jax.Array) -> jax.Array:
    if _suits_winograd(x, kernel):
        return winograd.correlate(x, kernel)
    if _is_large(x):
        return plain_conv(x, kernel)
    rows, columns, _, outputs = kernel.shape
    y = product(_windows(x, rows, columns), kernel.reshape(-1, outputs))
    return y.reshape(x.shape[0], x.shape[1] - rows + 1, x.shape[2] - columns + 1, outputs)


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _by_products(x, kernel), (x, kernel)


def _backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    rows, columns, inputs, outputs = kernel.shape
    flat = g.reshape(-1, outputs)
    wide = jnp.pad(g, ((0, 0), (rows - 1, rows - 1), (columns - 1, columns - 1), (0, 0)))
    if _suits_winograd(x, kernel):
        return winograd.correlate(wide, kernel[::-1, ::-1].swapaxes(2, 3)), winograd.kernel_gradient(x, g)
    if _is_large(x):
        dx = plain_conv(wide, kernel[::-1, ::-1].swapaxes(2, 3))
    else:
        taps = product(flat, kernel.reshape(-1, outputs).T).reshape(*g.shape[:3], rows, columns, inputs)
        shifted = (
            jnp.pad(taps[:, :, :, i, j], ((0, 0), (i, rows - 1 - i), (j, columns - 1 - j), (0, 0)))
            for i in range(rows)
            for j in range(columns)
        )
        dx = sum(shifted, next(shifted))
    if _is_large(x) and outputs < inputs:  # copy the windows of whichever side is narrower
        dkernel = product(_windows(wide, rows, columns).T, x.reshape(-1, inputs))
        return dx, dkernel.reshape(rows, columns, outputs, inputs)[::-1, ::-1].swapaxes(2, 3)
    return dx, product(_windows(x, rows, columns).T, flat).reshape(kernel.shape)


_by_products.defvjp(_forward, _backward)
