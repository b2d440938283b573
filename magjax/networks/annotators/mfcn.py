"""MFCN (Salloum et al. 2018): VGG16 with one output for the splice's surface and one for its edge.

The FCN-8s skips are our choice, and VGG's dense layers are left out.
"""

import flax.linen as nn
import jax

from forensics_core.nn import Tree
from forensics_core.nn.backbones.vgg16 import Vgg16
from forensics_core.nn.backbones.vgg16_weights import pretrained_vgg16
from forensics_core.nn.layers import enlarge
from magjax.networks.annotators import register_annotator


@register_annotator("mfcn")
class Mfcn(nn.Module):
    outputs: int = 2
    imagenet: bool = True
    multiple = 32

    def starting_variables(self) -> Tree:
        return {"params": {"vgg16": pretrained_vgg16()}} if self.imagenet else {}

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        def score(x: jax.Array, name: str) -> jax.Array:
            return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros, name=name)(x)

        *_, pool3, pool4, pool5 = Vgg16(name="vgg16")(images)
        x = enlarge(score(pool5, "score5"), *pool4.shape[1:3]) + score(pool4, "score4")
        x = enlarge(x, *pool3.shape[1:3]) + score(pool3, "score3")
        return enlarge(x, *images.shape[1:3])
