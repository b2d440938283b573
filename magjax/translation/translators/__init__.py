"""A file for each value of `translator.kind`.

One that has an objective of its own gives `build_task(config, open_data)`, and may name its config `section`
and its `network` among the weights.
"""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn

from forensics_base.errors import UsageError
from forensics_base.registry import Decorated
from forensics_core.nn import networks

TRANSLATORS = networks.Modules("translator", __name__)


def register_translator(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `translator.kind=NAME` of a Flax module from (N, H, W, 3) in [-1, 1] to the same.

    One for each direction is trained by CycleGAN's losses, with its fields from the section `generator`.
    """
    return TRANSLATORS.register(name, networks.module_class)


def build_translator(config: Mapping[str, Any]) -> nn.Module:
    kind = TRANSLATORS[config["translator"]["kind"]]
    section = getattr(kind, "section", "generator")
    if section not in config:
        raise UsageError(
            f"The translator {config['translator']['kind']} needs a config with the section {section}."
        )
    return networks.build(kind, config[section])
