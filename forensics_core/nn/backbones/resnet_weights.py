"""Imports ResNet-50's ImageNet weights from the layout of timm and torchvision."""

import functools

from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.imagenet import folded
from forensics_core.nn.backbones.resnet import STAGES
from input_pipeline.errors import UsageError

REPOSITORY = "timm/resnet50.a1_in1k"


def pretrained_resnet50() -> Tree:
    """The `params` of a `ResNet50`."""
    path, arrays = hub.read_weights(REPOSITORY)
    if "layer4.2.conv3.weight" not in arrays:
        raise UsageError(f"{path} does not hold the weights of {REPOSITORY}.")

    unit = functools.partial(folded, arrays, epsilon=1e-5)
    params = {"stem": unit("conv1", "bn1")}
    for stage, (_, count) in enumerate(STAGES, start=1):
        params[f"layer{stage}_0_skip"] = unit(*(f"layer{stage}.0.downsample.{part}" for part in (0, 1)))
        for block in range(count):
            name = f"layer{stage}.{block}"
            params |= {
                f"layer{stage}_{block}_{n}": unit(f"{name}.conv{n}", f"{name}.bn{n}") for n in (1, 2, 3)
            }
    return params
