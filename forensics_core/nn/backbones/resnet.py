"""ResNet (He et al. 2016). Batch norm's statistics are frozen, and folded into a scale and a bias."""

from typing import ClassVar

import flax.linen as nn
import jax

from forensics_core.nn.backbones.imagenet import standardise
from forensics_core.nn.convolution import conv, halving_conv
from forensics_core.nn.pooling import max_pool
from forensics_core.nn.precision import narrow, product


class _Unit(nn.Module):
    width: int
    size: int = 1
    stride: int = 1
    start: float = 1.0  # of the scale

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        if self.size == 1:
            y = product(x[:, :: self.stride, :: self.stride], kernel[0, 0])
        elif self.stride == 1:
            y = conv(x, kernel, self.size // 2)
        else:
            y = halving_conv(x, kernel)
        scale = self.param("scale", nn.initializers.constant(self.start), (self.width,))
        return narrow(y * scale + self.param("bias", nn.initializers.zeros, (self.width,)))


class ResNet50(nn.Module):
    stages: int = 4  # fewer cut it short
    # Each stage's blocks, and each convolution of a block: its size, and its width in inner widths.
    blocks: ClassVar[tuple[int, ...]] = (3, 4, 6, 3)
    units: ClassVar[tuple[tuple[int, int], ...]] = ((1, 1), (3, 1), (1, 4))

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """From (N, H, W, 3) in [-1, 1] to pooled features: with all stages (N, 2048), or ResNet-18's 512."""
        x = nn.relu(_Unit(64, 7, 2, name="stem")(standardise(images)))
        x = max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, count in enumerate(self.blocks[: self.stages], start=1):
            for block in range(count):
                x = self._block(
                    x, 32 * 2**stage, 2 if stage > 1 and block == 0 else 1, f"layer{stage}_{block}"
                )
        return x.mean((1, 2), images.dtype)

    @nn.nowrap
    def _block(self, x: jax.Array, width: int, stride: int, name: str) -> jax.Array:
        y, strided = x, [size for size, _ in self.units].index(3) + 1
        for n, (size, times) in enumerate(self.units, start=1):
            last = n == len(self.units)
            y = _Unit(
                times * width, size, stride if n == strided else 1, float(not last), name=f"{name}_{n}"
            )(y)
            y = y if last else nn.relu(y)
        return nn.relu(
            y + (x if x.shape == y.shape else _Unit(y.shape[-1], 1, stride, name=f"{name}_skip")(x))
        )


class ResNet18(ResNet50):
    blocks = (2, 2, 2, 2)
    units = ((3, 1), (3, 1))


RESNETS = {18: ResNet18, 50: ResNet50}
