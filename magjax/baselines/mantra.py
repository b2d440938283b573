"""ManTra-Net (Wu et al. 2019): features of manipulation traces, and a head that finds their anomalies."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.layers import Conv, Ops, pad, resize_bilinear
from magjax.annotators import register_annotator

# Residuals are far fainter than pixels, and would take long to matter. The next layer can undo any gain.
RESIDUAL_GAIN = 10
_MIN_VARIANCE = 1e-10


def srm_kernels() -> np.ndarray:
    """Returns (5, 5, 3, 9): three residuals of the spatial rich model, each on each colour alone."""
    second, middle = np.array([0, 1, -2, 1, 0]), np.array([0, 0, 1, 0, 0])
    upper = [[-1, 2, -2, 2, -1], [2, -6, 8, -6, 2], [-2, 8, -12, 8, -2]]
    filters = -np.outer(second, second) / 4, np.array(upper + upper[1::-1]) / 12, np.outer(middle, second) / 2
    return np.einsum("fyx,cd->yxcfd", filters, np.eye(3)).reshape(5, 5, 3, 9).astype(np.float32)


def bayar(free: jax.Array) -> jax.Array:
    """Returns the nearest 5×5 kernels whose centre is −1 and whose other taps sum to 1."""
    around = (np.arange(25) != 12).reshape(5, 5, 1, 1)
    return jnp.where(around, free + (1 - (free * around).sum((0, 1))) / 24, -1)


def unit_length(x: jax.Array, axis: int) -> jax.Array:
    """Scales the vectors along an axis to the length 1."""
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + 1e-12)


def window_mean(x: jax.Array, size: int) -> jax.Array:
    """Returns the mean over the part of each pixel's window that lies within the map."""
    near = [abs(jnp.arange(side)[:, None] - jnp.arange(side)) <= size // 2 for side in x.shape[1:3]]
    down, across = ((band / band.sum(1, keepdims=True)).astype(np.float32) for band in near)
    return jnp.einsum("yh,xw,nhwc->nyxc", down, across, x, precision="highest")


def z_scores(x: jax.Array, windows: Sequence[int]) -> list[jax.Array]:
    """Returns each pixel's distance from the mean of each window and of the image, in standard deviations."""
    means = [*(window_mean(x, size) for size in windows), x.mean((1, 2), keepdims=True)]
    scale = jax.lax.rsqrt(x.var((1, 2), keepdims=True) + _MIN_VARIANCE)
    return [jnp.abs(x - mean) * scale for mean in means]


class ConvLstm(nn.Module):
    """A convolutional LSTM. Its gates have the hard sigmoid of Keras 2, and its forget gate starts open."""

    width: int
    size: int
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, sequence: Sequence[jax.Array]) -> jax.Array:
        """Returns the last output."""
        convolve = Conv(4 * self.width, self.size, self.ops, name="gates")
        output = cell = jnp.zeros((*sequence[0].shape[:3], self.width))
        for x in sequence:
            enter, keep, new, show = jnp.split(convolve(jnp.concatenate([x, output], -1)), 4, -1)
            enter, keep, show = (jnp.clip(0.2 * gate + 0.5, 0, 1) for gate in (enter, keep + 1, show))
            cell = keep * cell + enter * jnp.tanh(new)
            output = show * jnp.tanh(cell)
        return output


class Traces(nn.Module):
    """Turns (N, H, W, 3) into features of manipulation traces, (N, H, W, `widths[-1]`), of length 1."""

    widths: Sequence[int]
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        free = self.param("free", nn.initializers.glorot_uniform(), (5, 5, 3, 4))
        predictors = bayar(self.param("bayar", nn.initializers.normal(0.02), (5, 5, 3, 3)))
        kernel = jnp.concatenate([free, RESIDUAL_GAIN * srm_kernels(), RESIDUAL_GAIN * predictors], -1)
        x = self.ops.conv(pad(images, 2, "symmetric"), kernel)
        for layer, width in enumerate(self.widths):
            kernel = self.param(f"kernel{layer}", nn.initializers.he_normal(), (3, 3, x.shape[-1], width))
            bias = self.param(f"bias{layer}", nn.initializers.zeros, (width,))
            x = self.ops.conv(pad(nn.relu(self.ops.cast(x)), 1, "symmetric"), kernel) + bias
        return unit_length(x, -1)


@register_annotator("mantra")
class Mantra(nn.Module):
    """The whole network, as an annotator."""

    outputs: int = 2
    mask_only: bool = False  # The published network gives one map, whatever `outputs` is.
    trace_widths: Sequence[int] = (32, 64, 64, 128, 128, 128, 256, 256, 256, 256, 256, 256)
    pool: int = 1  # The head works on the features' means in squares of this side.
    anomaly_width: int = 64
    windows: Sequence[int] = (7, 15, 31)
    lstm_width: int = 8
    head_kernel: int = 7
    ops: Ops = Ops()
    axis_name: str | None = None

    @property
    def multiple(self) -> int:
        """The number by which an input's height and width must be divisible."""
        return self.pool

    def setup(self) -> None:
        self.traces = Traces(self.trace_widths, self.ops)
        shape = self.trace_widths[-1], self.anomaly_width
        self.projection = self.param("projection", nn.initializers.normal(shape[0] ** -0.5), shape)
        self.norm = nn.BatchNorm(use_bias=False, use_scale=False, epsilon=1e-3, axis_name=self.axis_name)
        self.lstm = ConvLstm(self.lstm_width, self.head_kernel, self.ops)
        self.decision = Conv(1 if self.mask_only else self.outputs, self.head_kernel, self.ops)

    def features(self, images: jax.Array) -> jax.Array:
        """Returns the pooled trace features."""
        n, height, width, _ = images.shape
        squares = n, height // self.pool, self.pool, width // self.pool, self.pool, -1
        return self.traces(images).reshape(squares).mean((2, 4))

    def anomalies(self, features: jax.Array, train: bool = False) -> jax.Array:
        """Returns the maps at the images' size. Their logits are halved, as befits values before a tanh."""
        x = self.norm(features @ unit_length(self.projection, 0), use_running_average=not train)
        logits = self.decision(self.lstm(z_scores(x, self.windows)))
        return resize_bilinear(logits / 2, *(side * self.pool for side in x.shape[1:3]))

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        return self.anomalies(self.features(images), train)
