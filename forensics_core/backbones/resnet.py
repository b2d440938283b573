"""ResNet (He et al. 2016) with frozen batch statistics, and the import of its ImageNet weights."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax

from forensics_base.errors import UsageError
from forensics_core.backbones import fold_batch_norm, imagenet_scale, read_weights
from forensics_core.layers import Ops, Tree


class _ConvNorm(nn.Module):
    """A convolution and a batch norm whose statistics are folded into its scale and bias."""

    width: int
    size: int
    stride: int
    ops: Ops
    first_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        if self.size == 1:
            y = self.ops.matmul(x[:, :: self.stride, :: self.stride], kernel[0, 0])
        else:
            y = self.ops.conv(x, kernel, self.stride, self.size // 2)
        scale = self.param("scale", nn.initializers.constant(self.first_scale), (self.width,))
        return self.ops.cast(y * scale + self.param("bias", nn.initializers.zeros, (self.width,)))


class ResNet50(nn.Module):
    """Turns (N, H, W, 3) in [-1, 1] into pooled features, (N, 2048). Fewer `stages` cut it short."""

    stages: int = 4
    ops: Ops = Ops()
    blocks: ClassVar[tuple[int, ...]] = (3, 4, 6, 3)
    # Each convolution of a block has a kernel size, and a factor on the block's inner width.
    convolutions: ClassVar[tuple[tuple[int, int], ...]] = ((1, 1), (3, 1), (1, 4))

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = nn.relu(_ConvNorm(64, 7, 2, self.ops, name="stem")(imagenet_scale(images)))
        x = self.ops.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, count in enumerate(self.blocks[: self.stages], start=1):
            for block in range(count):
                stride = 2 if stage > 1 and block == 0 else 1
                x = self._block(x, 32 * 2**stage, stride, f"layer{stage}_{block}")
        return x.mean((1, 2), images.dtype)

    @nn.nowrap
    def _block(self, x: jax.Array, width: int, stride: int, name: str) -> jax.Array:
        """The first 3×3 convolution has the stride. The last starts at 0, so a new block is the identity."""
        strided = [size for size, _ in self.convolutions].index(3) + 1
        y = x
        for n, (size, factor) in enumerate(self.convolutions, start=1):
            last = n == len(self.convolutions)
            step = stride if n == strided else 1
            y = _ConvNorm(factor * width, size, step, self.ops, 0.0 if last else 1.0, name=f"{name}_{n}")(y)
            y = y if last else nn.relu(y)
        if x.shape != y.shape:
            x = _ConvNorm(y.shape[-1], 1, stride, self.ops, name=f"{name}_skip")(x)
        return nn.relu(y + x)


class ResNet18(ResNet50):
    """A ResNet of basic blocks, whose features are (N, 512)."""

    blocks = (2, 2, 2, 2)
    convolutions = ((3, 1), (3, 1))


RESNETS = {18: ResNet18, 50: ResNet50}


def pretrained_resnet(depth: int, stages: int = 4) -> Tree:
    """Returns the `params` of `RESNETS[depth](stages)`, from the layout of timm and torchvision."""
    kind, repository = RESNETS[depth], f"timm/resnet{depth}.a1_in1k"
    path, arrays = read_weights(repository)
    last = max((key for key in arrays if ".conv" in key), default="")
    if last != f"layer4.{kind.blocks[-1] - 1}.conv{len(kind.convolutions)}.weight":
        raise UsageError(f"{path} does not hold the weights of {repository}.")
    folded = functools.partial(fold_batch_norm, arrays, epsilon=1e-5)
    params = {"stem": folded("conv1", "bn1")}
    for stage, count in enumerate(kind.blocks[:stages], start=1):
        skip = f"layer{stage}.0.downsample"
        if f"{skip}.0.weight" in arrays:
            params[f"layer{stage}_0_skip"] = folded(f"{skip}.0", f"{skip}.1")
        for block in range(count):
            name = f"layer{stage}.{block}"
            for n in range(1, len(kind.convolutions) + 1):
                params[f"layer{stage}_{block}_{n}"] = folded(f"{name}.conv{n}", f"{name}.bn{n}")
    return params
