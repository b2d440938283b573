"""The paper's annotator."""

from magjax.networks.annotators import register_annotator
from magjax.networks.unet import UNet


@register_annotator("unet")
class UNetAnnotator(UNet):
    pass
