"""A file for each value of `annotator.kind`."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn

from forensics_base.registry import Decorated
from forensics_core.nn import networks

ANNOTATORS = networks.Modules("annotator", __name__)


def register_annotator(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `annotator.kind=NAME` of a Flax module from (N, H, W, 3) in [-1, 1] to (N, H, W, `outputs`).

    `outputs` is a field: the splice mask, the splice edge and each class, all as values before a tanh.
    """
    return ANNOTATORS.register(name, networks.module_class)


def build_annotator(settings: Mapping[str, Any], classes: int) -> nn.Module:
    return networks.build(ANNOTATORS[settings["kind"]], settings, outputs=2 + classes)
