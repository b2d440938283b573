"""The annotators that a config can choose, and their pretrained parts."""

from collections.abc import Mapping
from typing import Any

from forensics_core.nn import Tree
from forensics_core.nn.backbones.dinov2 import merge_adapters
from forensics_core.nn.backbones.dinov2_weights import pretrained_dinov2
from forensics_core.nn.backbones.vgg16_weights import pretrained_vgg16
from magjax.networks.dino import DinoAnnotator
from magjax.networks.mfcn import Mfcn
from magjax.networks.unet import UNet

KINDS = ("unet", "dinov2", "mfcn")
Annotator = UNet | DinoAnnotator | Mfcn


def build_annotator(settings: Mapping[str, Any], classes: int) -> Annotator:
    """Its outputs are the splice mask, the splice edge and the classes."""
    outputs = 2 + classes
    if settings["kind"] == "dinov2":
        return DinoAnnotator(outputs, settings["rank"])
    if settings["kind"] == "mfcn":
        return Mfcn(outputs)
    return UNet(outputs, tuple(settings["widths"]), settings["dropout"])


def frozen_variables(settings: Mapping[str, Any]) -> Tree:
    """The Flax collections that the annotator reads and never trains."""
    return {"backbone": {"dinov2": pretrained_dinov2()}} if settings["kind"] == "dinov2" else {}


def starting_params(settings: Mapping[str, Any]) -> Tree:
    """The trained parts that do not start at random."""
    return {"vgg16": pretrained_vgg16()} if settings["kind"] == "mfcn" and settings["imagenet"] else {}


def for_inference(settings: Mapping[str, Any], classes: int, params: Tree) -> tuple[Annotator, Tree]:
    """The annotator in its fastest form, and all its variables."""
    if settings["kind"] != "dinov2":
        return build_annotator(settings, classes), {"params": params}
    merged = merge_adapters(pretrained_dinov2(), params.get("dinov2", {}))
    rest = {name: values for name, values in params.items() if name != "dinov2"}
    return DinoAnnotator(2 + classes, rank=0), {"params": rest, "backbone": {"dinov2": merged}}
