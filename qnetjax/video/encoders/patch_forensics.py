"""PatchForensics (Chai et al. 2020): Xception cut short, with a classifier at every patch.

Its features are the patches' logits, which the aggregator `patches` takes.
"""

import flax.linen as nn
import jax

from qnetjax.video.encoders import register_encoder
from qnetjax.video.encoders.xception import Xception


@register_encoder("patch_forensics")
class Encoder(nn.Module):
    blocks: int = 2
    narrowing: int = 1
    per_patch = True

    @nn.compact
    def __call__(self, faces: jax.Array, train: bool = False) -> jax.Array:
        patches = Xception(self.blocks, self.narrowing, name="trunk")(faces, train)
        two_way = nn.Dense(2, kernel_init=nn.initializers.normal(0.01), name="classifier")(patches)
        return (two_way[..., 1] - two_way[..., 0]).reshape(len(faces), -1)
