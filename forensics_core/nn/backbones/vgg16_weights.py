"""Imports VGG16's ImageNet weights from the layout of torchvision and timm."""

from forensics_base.errors import UsageError
from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.vgg16 import STAGES

REPOSITORY = "timm/vgg16.tv_in1k"


def pretrained_vgg16(file: str = "") -> Tree:
    """The `params` of a `Vgg16`."""
    path, arrays = hub.read_weights(REPOSITORY, file)
    params, index, inputs = {}, 0, 3  # the index counts ReLUs and pools too
    for stage, (width, count) in enumerate(STAGES, start=1):
        for layer in range(1, count + 1):
            kernel, bias = (arrays.get(f"features.{index}.{part}") for part in ("weight", "bias"))
            if kernel is None or bias is None or kernel.shape != (width, inputs, 3, 3):
                raise UsageError(f"{path} does not hold the weights of {REPOSITORY}.")
            params[f"conv{stage}_{layer}"] = {"kernel": kernel.transpose(2, 3, 1, 0), "bias": bias}
            index, inputs = index + 2, width
        index += 1
    return params
