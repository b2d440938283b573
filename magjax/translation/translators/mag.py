"""MAG's retoucher as a translator. The annotator keeps each object what and where it was."""

from collections.abc import Callable
from typing import Any

import jax
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.config import require
from magjax.networks.retoucher import blend
from magjax.networks.unet import UNet
from magjax.translation.translators import register_translator


@register_translator("mag")
class Retoucher(UNet):
    outputs: int = 4
    section = network = "retoucher"

    def __call__(self, images: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        return blend(super().__call__(images, keys), images)[0]

    @staticmethod
    def build_task(config: ConfigDict, open_data: Callable[[], Any]) -> Any:
        from magjax.training.task import check_networks, mag_task  # translating need not wait for Orbax

        require(config, "retoucher.enabled", config.retoucher.enabled, "true, since it is what translates")
        require(config, "retoucher.guided", not config.retoucher.guided, "false, since there is no splice")
        check_networks(config)
        if config.loss.semantic and not open_data().class_names:
            raise UsageError(
                "The semantic loss needs the modern photos' classes. Give --config.data.class_maps=DIR or "
                "--config.data.annotations=FILE, or do without it: --config.loss.semantic=0."
            )
        return mag_task(config, open_data())
