"""Imports Inception-v3 from the layout that torch-fidelity, pytorch-fid, torchvision and timm share."""

import os

import safetensors.numpy

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.nn import Tree
from forensics_core.nn.backbones import hub
from forensics_core.nn.backbones.imagenet import folded

REPOSITORY = "timm/inception_v3.tv_in1k"
_UNITS = 94


def read_inception(path: PathLike) -> tuple[Tree, bool]:
    """Of a file or of `REPOSITORY`: the weights, and whether they are laid out for the 2015 graph.

    That one has 1,008 classes, and torchvision's 1,000.
    """
    try:
        from_hub = os.fspath(path) == REPOSITORY
        arrays = hub.read_weights(REPOSITORY)[1] if from_hub else safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"{path} is missing, damaged or not safetensors. Give --inception={REPOSITORY}, which is "
            "downloaded. A .pth file is a pickle, and is never opened: "
            "convert it with safetensors.torch.save_file(torch.load(FILE), 'inception.safetensors')."
        ) from error
    names = [key.removesuffix(".conv.weight") for key in arrays if key.endswith(".conv.weight")]
    names = [name for name in names if name.startswith(("Conv2d_", "Mixed_"))]
    if len(names) != _UNITS:
        raise UsageError(f"{path} does not hold the weights of Inception-v3.")
    weights = {name: folded(arrays, f"{name}.conv", f"{name}.bn", 1e-3) for name in names}
    return weights, len(arrays.get("fc.bias", ())) != 1000
