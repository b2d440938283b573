"""VGG16's thirteen convolutions (Simonyan and Zisserman 2015)."""

import flax.linen as nn
import jax

from forensics_core.nn.backbones.imagenet import standardise
from forensics_core.nn.layers import Conv
from forensics_core.nn.precision import narrow

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # width, convolutions


class Vgg16(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> list[jax.Array]:
        """From (N, H, W, 3) in [-1, 1] to the pooled map of each stage, at 1/2 to 1/32 of the size."""
        x, pooled = standardise(images), []
        for stage, (width, count) in enumerate(STAGES, start=1):
            for layer in range(1, count + 1):
                x = nn.relu(narrow(Conv(width, name=f"conv{stage}_{layer}")(x)))
            n, h, w, _ = x.shape
            x = x[:, : h - h % 2, : w - w % 2].reshape(n, h // 2, 2, w // 2, 2, width).max((2, 4))
            pooled.append(x.astype(images.dtype))
        return pooled
