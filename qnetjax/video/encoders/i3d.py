"""The RGB stream of I3D (Carreira and Zisserman 2017): Inception-v1, inflated in time.

Its layers are named as in the PyTorch port `piergiaj/pytorch-i3d`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.nn.layers import dropout
from forensics_core.nn.pooling import max_pool
from qnetjax.video.encoders import register_encoder
from qnetjax.video.encoders._layers import Conv3d, batch_norm

# The widths of the 1×1×1 branch, of two pairs of 1×1×1 and 3×3×3, and of the pooling branch.
_BLOCKS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
_POOLS = {"4b": (3, 3, 3), "5b": (2, 2, 2)}  # before these blocks


class I3d(nn.Module):
    blocks: int = 0  # after which it is cut; 0 keeps it whole
    narrowing: int = 1  # divides every width

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        def unit(x: jax.Array, name: str, width: int, size: int = 1, stride: int = 1) -> jax.Array:
            x = Conv3d(max(width // self.narrowing, 1), size, stride, name=f"{name}_conv3d")(x)
            return nn.relu(batch_norm(x, train, 1e-3, f"{name}_bn"))

        x = max_pool(unit(x, "Conv3d_1a_7x7", 64, 7, 2), (1, 3, 3), (1, 2, 2), "SAME")
        x = unit(unit(x, "Conv3d_2b_1x1", 64), "Conv3d_2c_3x3", 192, 3)
        x = max_pool(x, (1, 3, 3), (1, 2, 2), "SAME")
        for block, widths in list(_BLOCKS.items())[: self.blocks or None]:
            x = max_pool(x, _POOLS[block], (2, 2, 2), "SAME") if block in _POOLS else x
            name = f"Mixed_{block}_b"
            branches = (
                unit(x, f"{name}0", widths[0]),
                unit(unit(x, f"{name}1a", widths[1]), f"{name}1b", widths[2], 3),
                unit(unit(x, f"{name}2a", widths[3]), f"{name}2b", widths[4], 3),
                unit(max_pool(x, (3, 3, 3), (1, 1, 1), "SAME"), f"{name}3b", widths[5]),
            )
            x = jnp.concatenate(branches, -1)
        return x


@register_encoder("i3d")
class Encoder(nn.Module):
    blocks: int = 0
    narrowing: int = 1
    clips = needs_pretrained = True
    multiple = 2

    @nn.compact
    def __call__(self, clips: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        x = I3d(self.blocks, self.narrowing, name="trunk")(clips, keys is not None).mean((2, 3))
        x = ((x[:, 1:] + x[:, :-1]) / 2 if x.shape[1] > 1 else x).mean(1)  # its last pool spans two steps
        return x if keys is None else dropout(x, keys, 0.5, 0)
