"""VGG16's thirteen convolutions (Simonyan and Zisserman 2015), and the import of their ImageNet weights."""

import flax.linen as nn
import jax

from forensics_base.errors import UsageError
from forensics_core.backbones import imagenet_scale, read_weights
from forensics_core.layers import Conv, Ops, Tree

REPOSITORY = "timm/vgg16.tv_in1k"
STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # Each has a width and a count of convolutions.


class Vgg16(nn.Module):
    """Turns (N, H, W, 3) in [-1, 1] into the pooled map of each stage, at 1/2 to 1/32 of the size."""

    ops: Ops = Ops()

    @nn.compact
    def __call__(self, images: jax.Array) -> list[jax.Array]:
        x = imagenet_scale(images)
        pooled = []
        for stage, (width, count) in enumerate(STAGES, start=1):
            for layer in range(1, count + 1):
                x = nn.relu(self.ops.cast(Conv(width, ops=self.ops, name=f"conv{stage}_{layer}")(x)))
            n, h, w, _ = x.shape
            x = x[:, : h - h % 2, : w - w % 2].reshape(n, h // 2, 2, w // 2, 2, width).max((2, 4))
            pooled.append(x.astype(images.dtype))
        return pooled


def pretrained_vgg16(file: str = "") -> Tree:
    """Returns the `params` of a `Vgg16`, from the layout of torchvision and timm."""
    path, arrays = read_weights(REPOSITORY, file)
    params = {}
    index, inputs = 0, 3  # The index counts ReLUs and pools too.
    for stage, (width, count) in enumerate(STAGES, start=1):
        for layer in range(1, count + 1):
            kernel, bias = (arrays.get(f"features.{index}.{part}") for part in ("weight", "bias"))
            if kernel is None or bias is None or kernel.shape != (width, inputs, 3, 3):
                raise UsageError(f"{path} does not hold the weights of {REPOSITORY}.")
            params[f"conv{stage}_{layer}"] = {"kernel": kernel.transpose(2, 3, 1, 0), "bias": bias}
            index, inputs = index + 2, width
        index += 1
    return params
