"""C3D (Tran et al. 2015) up to its last layer. Its layers are named as in MMAction2."""

from collections.abc import Mapping

import flax.linen as nn
import jax
import numpy as np

from forensics_core.nn.layers import dropout
from forensics_core.nn.pooling import max_pool
from qnetjax.video.encoders import register_encoder
from qnetjax.video.encoders._layers import Conv3d

_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_MEAN = np.array([104, 117, 128], np.float32) / 127.5 - 1


class C3d(nn.Module):
    narrowing: int = 1  # divides every width

    @nn.compact
    def __call__(self, clips: jax.Array, keys: jax.Array | None) -> jax.Array:
        x = clips - _MEAN
        for stage, widths in enumerate(_STAGES, start=1):
            for letter, width in zip("ab", widths, strict=False):
                x = nn.relu(
                    Conv3d(width // self.narrowing, use_bias=True, name=f"conv{stage}{letter}_conv")(x)
                )
            window, rim = (1 if stage == 1 else 2, 2, 2), (int(stage == len(_STAGES)),) * 2
            x = max_pool(x, window, window, ((0, x.shape[1] % window[0]), rim, rim))
        x = x.transpose(0, 4, 1, 2, 3).reshape(len(x), -1)
        for layer in (6, 7):
            x = nn.relu(nn.Dense(4096 // self.narrowing, name=f"fc{layer}")(x))
            x = x if keys is None else dropout(x, keys, 0.5, layer)
        return x


@register_encoder("c3d")
class Encoder(nn.Module):
    narrowing: int = 1
    clips = needs_pretrained = True

    @staticmethod
    def from_torch(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Published weights take levels from 0 to 255."""
        return {
            name: 127.5 * array if name == "conv1a.conv.weight" else array for name, array in arrays.items()
        }

    @nn.compact
    def __call__(self, clips: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        return C3d(self.narrowing, name="trunk")(clips, keys)
