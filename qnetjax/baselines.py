"""The encoders and aggregators of the video detector's baselines, which are in Table 2 of the supplement.

A config pairs one of each. Xception, MesoNet, C3D and I3D have their own encoder and the aggregator `plain`.
PatchForensics has its own of both. FWA and TSN are a ResNet with `plain`, and S-MIL is one with `smil`.
"""

from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.fast_cpu import CpuOps, recomputed
from forensics_core.layers import Conv, Ops, dropout
from qnetjax.detector import MASKED, Aggregator, Logits
from qnetjax.video_networks import register_aggregator, register_encoder

# Aggregators


@register_aggregator("plain")
class PlainAggregator(Aggregator):
    """Gives a track the mean over its frames, and a video the logit of its highest track."""

    averages = True

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        return _mean_over_frames(x, seen)

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        return _by_highest_track(self.classify(y), present)


@register_aggregator("smil")
class SmilAggregator(PlainAggregator):
    """After S-MIL (Li et al. 2020): a video's logit is the sum of its tracks', weighted by attention."""

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        tracks, a = self.classify(y), self.attend(y, present)
        return Logits(a @ tracks, tracks, a)


@register_aggregator("patches")
class PatchAggregator(nn.Module):
    """Takes features that are patches' logits, and gives a track the mean of their probabilities."""

    averages = per_patch = True

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """Returns the probabilities of swapped and of real, since 1 less the first would lose its digits."""
        return _mean_over_frames(jax.nn.sigmoid(jnp.stack([x, -x], -1)).mean(2), seen)

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        swapped, real = jnp.log(y + 1e-12).T
        return _by_highest_track(swapped - real, present)


def _mean_over_frames(x: jax.Array, seen: jax.Array) -> jax.Array:
    return jnp.where(seen[..., None], x, 0).sum(1) / jnp.maximum(seen.sum(1, keepdims=True), 1)


def _by_highest_track(tracks: jax.Array, present: jax.Array) -> Logits:
    masked = jnp.where(present, tracks, MASKED)
    return Logits(masked.max(), tracks, jax.nn.softmax(masked))


# What the encoders share


class _Scalable(nn.Module):
    """The fields of a published network that can be made smaller for a short run."""

    blocks: int = 0  # It is cut after this block, and 0 keeps it whole. C3D is always whole.
    narrowing: int = 1  # This divides every width.
    ops: Ops = Ops()
    axis_name: str | None = None

    @nn.nowrap
    def trunk(self, kind: type["_Scalable"]) -> nn.Module:
        """Makes the submodule that published weights can fill."""
        return kind(self.blocks, self.narrowing, self.ops, self.axis_name, name="trunk")

    @nn.nowrap
    def batch_norm(self, x: jax.Array, train: bool, name: str, epsilon: float = 1e-5) -> jax.Array:
        return nn.BatchNorm(not train, momentum=0.9, epsilon=epsilon, axis_name=self.axis_name, name=name)(x)


def _odd_conv(ops: Ops, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves at stride 2, with the windows centred on the pixels 1, 3, 5 and so on."""
    height, width = x.shape[1:3]
    shifted = jnp.pad(x, ((0, 0), (1, 1 - height % 2), (1, 1 - width % 2), (0, 0)))
    return ops.conv(shifted, kernel, stride=2, padding=len(kernel) // 2)[:, 1:, 1:]


# Encoders of single faces


class MesoNet(nn.Module):
    """Meso-4 (Afchar et al. 2018) up to its last layer. We norm each face alone, and not in its batch."""

    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array, keys: jax.Array | None) -> jax.Array:
        for width, size, pool in (8, 3, 2), (8, 5, 2), (16, 5, 2), (16, 5, 4):
            x = nn.GroupNorm(1)(nn.relu(Conv(width, size, self.ops)(x)))
            x = self.ops.max_pool(x, (pool, pool), (pool, pool))
        x = x.reshape(len(x), -1)
        x = nn.leaky_relu(nn.Dense(16)(x if keys is None else dropout(x, keys, 0.5, 0)), 0.1)
        return x if keys is None else dropout(x, keys, 0.5, 1)


@register_encoder("mesonet")
class MesoNetEncoder(nn.Module):
    """Gives a face MesoNet's 16 features."""

    ops: Ops = Ops()

    @nn.compact
    def __call__(self, faces: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        return MesoNet(self.ops, name="mesonet")(faces, keys)


# These are the widths of each block's separable convolutions. A block of two halves the map.
_XCEPTION_BLOCKS = ((128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024))


class _Kernel(nn.Module):
    @nn.compact
    def __call__(self, size: int, inputs: int, outputs: int) -> jax.Array:
        return self.param("kernel", nn.initializers.he_normal(), (size, size, inputs, outputs))


class Xception(_Scalable):
    """Xception (Chollet 2017) up to its last ReLU. Its layers are named as in timm's `legacy_xception`."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for number in range(len(_XCEPTION_BLOCKS[: self.blocks or None]) + 1):
            if train and isinstance(self.ops, CpuOps) and not self.is_initializing():
                x = recomputed(self, "block", x, number, train)
            else:
                x = self.block(x, number, train)
        if self.blocks:
            return x
        x = nn.relu(self.batch_norm(self._separable(x, 1536, "conv3"), train, "bn3"))
        return self.batch_norm(self._separable(x, 2048, "conv4"), train, "bn4")

    @nn.compact
    def block(self, x: jax.Array, number: int, train: bool) -> jax.Array:
        """Applies one residual block. The first is 1, and 0 is the stem before it."""
        if not number:
            side = (x.shape[1] - 1) // 2
            x = _odd_conv(self.ops, x, self._kernel(x, 3, 32, "conv1"))[:, :side, :side]
            x = nn.relu(self.batch_norm(x, train, "bn1"))
            return nn.relu(self.batch_norm(self.ops.conv(x, self._kernel(x, 3, 64, "conv2")), train, "bn2"))
        y, name, widths = x, f"block{number}", _XCEPTION_BLOCKS[number - 1]
        for index, width in enumerate(widths):
            place = 3 * index if number == 1 else 3 * index + 1  # The first block starts with no ReLU.
            y = self._separable(nn.relu(y) if place else y, width, f"{name}_rep_{place}")
            y = self.batch_norm(y, train, f"{name}_rep_{place + 1}")
        if len(widths) == 2:
            y = self.ops.max_pool(y, (3, 3), (2, 2), ((1, 1), (1, 1)))
            x = self.ops.matmul(x[:, ::2, ::2], self._kernel(x, 1, widths[-1], f"{name}_skip")[0, 0])
            x = self.batch_norm(x, train, f"{name}_skipbn")
        return x + y

    @nn.nowrap
    def _kernel(self, x: jax.Array, size: int, width: int, name: str) -> jax.Array:
        return _Kernel(name=name)(size, x.shape[-1], width // self.narrowing)

    @nn.nowrap
    def _separable(self, x: jax.Array, width: int, name: str) -> jax.Array:
        x = self.ops.conv(x, _Kernel(name=f"{name}_conv1")(3, 1, x.shape[-1]), padding=1)
        return self.ops.matmul(x, self._kernel(x, 1, width, f"{name}_pointwise")[0, 0])


@register_encoder("xception")
class XceptionEncoder(_Scalable):
    """Gives a face the mean of Xception's last map."""

    needs_pretrained = True

    @nn.compact
    def __call__(self, faces: jax.Array, train: bool = False) -> jax.Array:
        return nn.relu(self.trunk(Xception)(faces, train)).mean((1, 2))


@register_encoder("patch_forensics")
class PatchForensicsEncoder(_Scalable):
    """PatchForensics (Chai et al. 2020): Xception cut short. A face's features are a logit for each patch."""

    blocks: int = 2
    per_patch = True

    @nn.compact
    def __call__(self, faces: jax.Array, train: bool = False) -> jax.Array:
        patches = self.trunk(Xception)(faces, train)
        two_way = nn.Dense(2, kernel_init=nn.initializers.normal(0.01), name="classifier")(patches)
        return (two_way[..., 1] - two_way[..., 0]).reshape(len(faces), -1)


# Encoders of clips


class Conv3d(nn.Module):
    """Convolves clips, (N, T, H, W, C), padded as by TensorFlow's SAME. Stride 2 needs an even H and W."""

    width: int
    size: int = 3
    stride: int = 1
    use_bias: bool = False
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, self.size, x.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        y = self.ops.matmul(x, kernel[0, 0, 0]) if self.size == 1 else self._over_frames(x, kernel)
        return y + self.param("bias", nn.initializers.zeros, (self.width,)) if self.use_bias else y

    def _over_frames(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """Stacks each window's frames as channels, so that the fast convolution of pictures can do it."""
        (pads,) = jax.lax.padtype_to_pads(x.shape[1:2], [self.size], [self.stride], "SAME")
        x = jnp.pad(x, ((0, 0), pads, (0, 0), (0, 0), (0, 0)))
        reach = x.shape[1] - self.size + 1
        stacked = jnp.concatenate([x[:, t : t + reach : self.stride] for t in range(self.size)], -1)
        pictures = stacked.reshape(-1, *stacked.shape[2:])
        kernel = jnp.concatenate(list(kernel), 2)
        if self.stride == 1:
            y = self.ops.conv(pictures, kernel, padding=self.size // 2)
        else:
            y = _odd_conv(self.ops, pictures, kernel)
        return y.reshape(len(x), -1, *y.shape[1:])


_C3D_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_C3D_MEAN = np.array([104, 117, 128], np.float32) / 127.5 - 1


class C3d(_Scalable):
    """C3D (Tran et al. 2015) up to its last layer. Its layers are named as in MMAction2."""

    @nn.compact
    def __call__(self, clips: jax.Array, keys: jax.Array | None) -> jax.Array:
        x = clips - _C3D_MEAN
        for stage, widths in enumerate(_C3D_STAGES, start=1):
            for letter, width in zip("ab", widths, strict=False):
                name = f"conv{stage}{letter}_conv"
                x = nn.relu(Conv3d(width // self.narrowing, use_bias=True, ops=self.ops, name=name)(x))
            window = (1, 2, 2) if stage == 1 else (2, 2, 2)
            rim = (1, 1) if stage == len(_C3D_STAGES) else (0, 0)
            x = self.ops.max_pool(x, window, window, ((0, x.shape[1] % window[0]), rim, rim))
        x = x.transpose(0, 4, 1, 2, 3).reshape(len(x), -1)
        for layer in 6, 7:
            x = nn.relu(nn.Dense(4096 // self.narrowing, name=f"fc{layer}")(x))
            x = x if keys is None else dropout(x, keys, 0.5, layer)
        return x


@register_encoder("c3d")
class C3dEncoder(_Scalable):
    """Gives a clip the features of C3D's second dense layer."""

    clips = needs_pretrained = True

    @staticmethod
    def from_torch(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Rescales the first layer, since the published weights take levels from 0 to 255."""
        return {key: 127.5 * array if key == "conv1a.conv.weight" else array for key, array in arrays.items()}

    @nn.compact
    def __call__(self, clips: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        return self.trunk(C3d)(clips, keys)


# These are the widths of the 1×1×1 branch, of two pairs of 1×1×1 and 3×3×3, and of the pooling branch.
_I3D_BLOCKS = {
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
_I3D_POOLS = {"4b": (3, 3, 3), "5b": (2, 2, 2)}  # These windows pool the map before the block.


class I3d(_Scalable):
    """I3D's RGB stream (Carreira and Zisserman 2017). Its layers are named as in `piergiaj/pytorch-i3d`."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        def unit(x: jax.Array, name: str, width: int, size: int = 1, stride: int = 1) -> jax.Array:
            x = Conv3d(max(width // self.narrowing, 1), size, stride, ops=self.ops, name=f"{name}_conv3d")(x)
            return nn.relu(self.batch_norm(x, train, f"{name}_bn", epsilon=1e-3))

        x = self.ops.max_pool(unit(x, "Conv3d_1a_7x7", 64, 7, 2), (1, 3, 3), (1, 2, 2), "SAME")
        x = unit(unit(x, "Conv3d_2b_1x1", 64), "Conv3d_2c_3x3", 192, 3)
        x = self.ops.max_pool(x, (1, 3, 3), (1, 2, 2), "SAME")
        for block, widths in list(_I3D_BLOCKS.items())[: self.blocks or None]:
            if block in _I3D_POOLS:
                x = self.ops.max_pool(x, _I3D_POOLS[block], (2, 2, 2), "SAME")
            name = f"Mixed_{block}_b"
            branches = (
                unit(x, f"{name}0", widths[0]),
                unit(unit(x, f"{name}1a", widths[1]), f"{name}1b", widths[2], 3),
                unit(unit(x, f"{name}2a", widths[3]), f"{name}2b", widths[4], 3),
                unit(self.ops.max_pool(x, (3, 3, 3), (1, 1, 1), "SAME"), f"{name}3b", widths[5]),
            )
            x = jnp.concatenate(branches, -1)
        return x


@register_encoder("i3d")
class I3dEncoder(_Scalable):
    """Gives a clip the mean of I3D's last map."""

    clips = needs_pretrained = True
    multiple = 2

    @nn.compact
    def __call__(self, clips: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        x = self.trunk(I3d)(clips, keys is not None).mean((2, 3))
        if x.shape[1] > 1:
            x = (x[:, 1:] + x[:, :-1]) / 2  # The published network's last pool spans two steps in time.
        x = x.mean(1)
        return x if keys is None else dropout(x, keys, 0.5, 0)
