"""A cheaper stand-in for the paper's encoder."""

import flax.linen as nn
import jax

from forensics_core.nn import Tree
from forensics_core.nn.backbones.resnet import ResNet18
from forensics_core.nn.backbones.resnet_weights import pretrained_resnet
from qnetjax.video.encoders import register_encoder


@register_encoder("resnet18")
class Encoder(nn.Module):
    imagenet: bool = True
    blocks: int = 0  # the stage after which it is cut; 0 keeps it whole

    def starting_variables(self) -> Tree:
        return {"params": {"resnet18": pretrained_resnet(18, self.blocks or 4)}} if self.imagenet else {}

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        return ResNet18(self.blocks or 4, name="resnet18")(faces)
