"""ResNet-50 (He et al. 2016). Batch norm's statistics are frozen, and folded into a scale and a bias."""

import flax.linen as nn
import jax

from forensics_core.nn.backbones.imagenet import standardise
from forensics_core.nn.convolution import conv, halving_conv
from forensics_core.nn.precision import product

STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # inner width, blocks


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
        return y * scale + self.param("bias", nn.initializers.zeros, (self.width,))


class ResNet50(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        """From (N, H, W, 3) in [-1, 1] to pooled features, (N, 2048)."""
        x = nn.relu(_Unit(64, 7, 2, name="stem")(standardise(images)))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, (width, count) in enumerate(STAGES, start=1):
            for block in range(count):
                name, stride = f"layer{stage}_{block}", 2 if stage > 1 and block == 0 else 1
                y = nn.relu(_Unit(width, name=f"{name}_1")(x))
                y = nn.relu(_Unit(width, 3, stride, name=f"{name}_2")(y))
                y = _Unit(4 * width, start=0, name=f"{name}_3")(y)
                x = nn.relu(y + (x if block else _Unit(4 * width, 1, stride, name=f"{name}_skip")(x)))
        return x.mean((1, 2))
