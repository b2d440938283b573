"""Xception (Chollet 2017). Its layers are named as in timm's `legacy_xception`."""

import flax.linen as nn
import jax

from forensics_core.nn.convolution import conv
from forensics_core.nn.pooling import max_pool
from forensics_core.nn.precision import product
from qnetjax.video.encoders import register_encoder
from qnetjax.video.encoders._layers import batch_norm, odd_conv

# Each block's separable convolutions. A block of two halves the map.
_BLOCKS = ((128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024))
_EPSILON = 1e-5


class _Kernel(nn.Module):
    @nn.compact
    def __call__(self, size: int, inputs: int, outputs: int) -> jax.Array:
        return self.param("kernel", nn.initializers.he_normal(), (size, size, inputs, outputs))


class Xception(nn.Module):
    blocks: int = 0  # after which it is cut; 0 keeps it whole
    narrowing: int = 1  # divides every width

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        """To its last map, before the ReLU."""
        side = (x.shape[1] - 1) // 2
        x = odd_conv(x, self._kernel(x, 3, 32, "conv1"))[:, :side, :side]
        x = nn.relu(batch_norm(x, train, _EPSILON, "bn1"))
        x = nn.relu(batch_norm(conv(x, self._kernel(x, 3, 64, "conv2")), train, _EPSILON, "bn2"))
        for number, widths in enumerate(_BLOCKS[: self.blocks or None], start=1):
            y, name = x, f"block{number}"
            for index, width in enumerate(widths):
                place = 3 * index + (number > 1)  # the first block starts without a ReLU
                y = self._separable(nn.relu(y) if place else y, width, f"{name}_rep_{place}")
                y = batch_norm(y, train, _EPSILON, f"{name}_rep_{place + 1}")
            if len(widths) == 2:
                y = max_pool(y, (3, 3), (2, 2), ((1, 1), (1, 1)))
                x = product(x[:, ::2, ::2], self._kernel(x, 1, widths[-1], f"{name}_skip")[0, 0])
                x = batch_norm(x, train, _EPSILON, f"{name}_skipbn")
            x += y
        if self.blocks:
            return x
        x = nn.relu(batch_norm(self._separable(x, 1536, "conv3"), train, _EPSILON, "bn3"))
        return batch_norm(self._separable(x, 2048, "conv4"), train, _EPSILON, "bn4")

    @nn.nowrap
    def _kernel(self, x: jax.Array, size: int, width: int, name: str) -> jax.Array:
        return _Kernel(name=name)(size, x.shape[-1], width // self.narrowing)

    @nn.nowrap
    def _separable(self, x: jax.Array, width: int, name: str) -> jax.Array:
        x = conv(x, _Kernel(name=f"{name}_conv1")(3, 1, x.shape[-1]), 1)
        return product(x, self._kernel(x, 1, width, f"{name}_pointwise")[0, 0])


@register_encoder("xception")
class Encoder(nn.Module):
    blocks: int = 0
    narrowing: int = 1
    needs_pretrained = True

    @nn.compact
    def __call__(self, faces: jax.Array, train: bool = False) -> jax.Array:
        return nn.relu(Xception(self.blocks, self.narrowing, name="trunk")(faces, train)).mean((1, 2))
