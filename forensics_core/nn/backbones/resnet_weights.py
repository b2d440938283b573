"""Imports a ResNet's ImageNet weights from the layout of timm and torchvision."""

import functools

from forensics_base.errors import UsageError
from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.imagenet import folded
from forensics_core.nn.backbones.resnet import RESNETS


def pretrained_resnet(depth: int, stages: int = 4) -> Tree:
    """The `params` of `RESNETS[depth](stages)`."""
    kind, repository = RESNETS[depth], f"timm/resnet{depth}.a1_in1k"
    path, arrays = hub.read_weights(repository)
    if max(arrays, key=lambda key: (".conv" in key, key), default="") != (
        f"layer4.{kind.blocks[-1] - 1}.conv{len(kind.units)}.weight"
    ):
        raise UsageError(f"{path} does not hold the weights of {repository}.")

    unit = functools.partial(folded, arrays, epsilon=1e-5)
    params = {"stem": unit("conv1", "bn1")}
    for stage, count in enumerate(kind.blocks[:stages], start=1):
        if f"layer{stage}.0.downsample.0.weight" in arrays:
            params[f"layer{stage}_0_skip"] = unit(*(f"layer{stage}.0.downsample.{part}" for part in (0, 1)))
        for block in range(count):
            name = f"layer{stage}.{block}"
            for n in range(1, len(kind.units) + 1):
                params[f"layer{stage}_{block}_{n}"] = unit(f"{name}.conv{n}", f"{name}.bn{n}")
    return params
