"""The paper's encoder."""

import flax.linen as nn
import jax

from forensics_core.nn import Tree
from forensics_core.nn.backbones.resnet import ResNet50
from forensics_core.nn.backbones.resnet_weights import pretrained_resnet
from qnetjax.video.encoders import register_encoder


@register_encoder("resnet50")
class Encoder(nn.Module):
    imagenet: bool = True
    blocks: int = 0  # the stage after which it is cut; 0 keeps it whole

    def starting_variables(self) -> Tree:
        return {"params": {"resnet50": pretrained_resnet(50, self.blocks or 4)}} if self.imagenet else {}

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        return ResNet50(self.blocks or 4, name="resnet50")(faces)
