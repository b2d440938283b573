"""The paper's encoder."""

from typing import Any, ClassVar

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

    depth: ClassVar[int] = 50
    backbone: ClassVar[Any] = ResNet50

    def starting_variables(self) -> Tree:
        if not self.imagenet:
            return {}
        return {"params": {f"resnet{self.depth}": pretrained_resnet(self.depth, self.blocks or 4)}}

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        return type(self).backbone(self.blocks or 4, name=f"resnet{self.depth}")(faces)
