"""The translators' networks: MAG's retoucher, and the generators and critics of CycleGAN, UNIT and AGGAN.

Images are (N, H, W, 3) in [-1, 1].
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core.layers import Ops, depth_to_space, pad, standardise
from magjax.models import ConvLayer, Retoucher
from magjax.translation import register_translator

Convolution = Callable[[Ops, jax.Array, jax.Array], jax.Array]  # It takes a map and a kernel.


def conv_reflect(ops: Ops, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves with reflection padding, and keeps the map's size."""
    return ops.conv(pad(x, len(kernel) // 2, "reflect"), kernel)


def conv_down(ops: Ops, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Applies a 3×3 kernel at stride 2, with zero padding."""
    return ops.conv(x, kernel, stride=2, padding=1)


def conv_down_reflect(ops: Ops, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves at stride 2 with reflection padding. An odd size rounds up, so no map is ever empty."""
    margin = (len(kernel) - 1) // 2
    margins = [(margin, margin + size % 2) for size in x.shape[1:3]]
    return ops.conv(jnp.pad(x, [(0, 0), *margins, (0, 0)], "reflect"), kernel, stride=2)


def conv_transpose(ops: Ops, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equals `jax.lax.conv_transpose(x, kernel, (2, 2), [(1, 2)] * 2)` for a 3×3 kernel, and is faster.

    Each of the four output positions has a 2×2 kernel over the small map.
    """
    inputs, outputs = kernel.shape[2:]
    taps = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))).reshape(2, 2, 2, 2, inputs, outputs)
    merged = taps[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, inputs, -1)
    return depth_to_space(ops.conv(jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))), merged), 2)


class _ConvNet(nn.Module):
    """A base whose methods make named layers. There is no bias before an instance norm, which removes it."""

    width: int = 64
    blocks: int = 9
    ops: Ops = Ops()
    kernel_init = staticmethod(nn.initializers.normal(0.02))

    @nn.nowrap
    def conv(
        self, name: str, convolve: Convolution, x: jax.Array, width: int, size: int = 3, bias: str = ""
    ) -> jax.Array:
        y = convolve(self.ops, x, self.param(name, self.kernel_init, (size, size, x.shape[-1], width)))
        return y + self.param(bias, nn.initializers.zeros, (width,)) if bias else y

    @nn.nowrap
    def conv_norm_relu(
        self, name: str, convolve: Convolution, x: jax.Array, width: int, size: int = 3
    ) -> jax.Array:
        return nn.relu(standardise(self.conv(name, convolve, x, width, size)))

    @nn.nowrap
    def residual_blocks(self, x: jax.Array) -> jax.Array:
        for block in range(self.blocks):
            y = self.conv_norm_relu(f"block{block}a", conv_reflect, x, x.shape[-1])
            x += standardise(self.conv(f"block{block}b", conv_reflect, y, x.shape[-1]))
        return x


@register_translator("mag")
class MagTranslator(Retoucher):
    """MAG's retoucher, which gives only B̂."""

    def __call__(self, images: jax.Array, keys: jax.Array | None = None) -> jax.Array:  # type: ignore[override]
        return super().__call__(images, keys)[0]


@register_translator("cyclegan")
class ResNetGenerator(_ConvNet):
    """CycleGAN's generator (Zhu et al. 2017)."""

    multiple = 4

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = self.conv_norm_relu("first", conv_reflect, images, self.width, 7)
        for times in (2, 4):
            x = self.conv_norm_relu(f"down{times}", conv_down, x, times * self.width)
        x = self.residual_blocks(x)
        for times in (2, 1):
            x = self.conv_norm_relu(f"up{times}", conv_transpose, x, times * self.width)
        return jnp.tanh(self.conv("last", conv_reflect, x, 3, 7, bias="bias"))


class UnitEncoder(_ConvNet):
    """Turns one domain's images into the shared latent's mean, (N, H/4, W/4, 4·width)."""

    kernel_init = staticmethod(nn.initializers.variance_scaling(2, "fan_in", "normal"))

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = self.conv_norm_relu("first", conv_reflect, images, self.width, 7)
        for times in (2, 4):
            x = self.conv_norm_relu(f"down{times}", conv_down_reflect, x, times * self.width, 4)
        return self.residual_blocks(x)


class UnitDecoder(_ConvNet):
    """Turns the shared latent into one domain's images."""

    kernel_init = staticmethod(UnitEncoder.kernel_init)

    @nn.compact
    def __call__(self, latent: jax.Array) -> jax.Array:
        x = self.residual_blocks(latent)
        for times in (2, 1):
            name = f"up{times}"
            x = x.repeat(2, axis=1).repeat(2, axis=2)
            norm = nn.LayerNorm(
                1e-10, scale_init=nn.initializers.uniform(1), reduction_axes=(1, 2, 3), name=f"{name}_norm"
            )
            x = nn.relu(norm(self.conv(name, conv_reflect, x, times * self.width, 5, bias=f"{name}_bias")))
        return jnp.tanh(self.conv("last", conv_reflect, x, 3, 7, bias="bias"))


@register_translator("unit")
class UnitTranslator(nn.Module):
    """UNIT's translator (Liu et al. 2017): one domain's encoder, and the other's decoder."""

    width: int = 64
    blocks: int = 4
    ops: Ops = Ops()
    multiple = 4

    def setup(self) -> None:
        self.encoder = UnitEncoder(self.width, self.blocks, self.ops)
        self.decoder = UnitDecoder(self.width, self.blocks, self.ops)

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.decoder(self.encoder(images))

    def encode(self, images: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the latent's mean, and a sample of unit variance about it."""
        mean = self.encoder(images)
        return mean, mean + jax.vmap(lambda key: jax.random.normal(key, mean.shape[1:]))(keys)

    def decode(self, latent: jax.Array) -> jax.Array:
        """Returns the images for a latent."""
        return self.decoder(latent)


class MultiScaleCritic(_ConvNet):
    """UNIT's discriminator."""

    scales: int = 3

    @nn.compact
    def __call__(self, images: jax.Array) -> list[jax.Array]:
        """Returns patch scores for the images, (N, H/16, W/16, 1), and for each halving of them."""
        scores = []
        for scale in range(self.scales):
            x = images
            for depth in range(4):
                name = f"scale{scale}_conv{depth}"
                x = self.conv(name, conv_down_reflect, x, self.width * 2**depth, 4, bias=f"{name}_bias")
                x = nn.leaky_relu(x, 0.2)
            scores.append(self.conv(f"scale{scale}_last", conv_reflect, x, 1, 1, bias=f"scale{scale}_bias"))
            images = nn.avg_pool(images, (3, 3), (2, 2), [(1, 1)] * 2, count_include_pad=False)
        return scores


class Attention(_ConvNet):
    """AGGAN's attention network, which gives (N, H, W, 1) in [0, 1]."""

    blocks: int = 1

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = self.conv_norm_relu("first", conv_down_reflect, images, self.width, 7)
        x = nn.relu(self.residual_blocks(self.conv_norm_relu("down", conv_down, x, 2 * self.width)))
        # The authors double the map before each of these 1×1 convolutions. Enlarging it last is the same.
        for times in (2, 1):
            x = self.conv_norm_relu(f"up{times}", conv_reflect, x, times * self.width, 1)
        x = nn.sigmoid(self.conv("last", conv_reflect, x, 1, 1, bias="bias"))
        return x.repeat(4, axis=1).repeat(4, axis=2)


@register_translator("aggan")
class AgganTranslator(nn.Module):
    """AGGAN's translator (Mejjati et al. 2018): a ResNet generator that paints where its attention says."""

    width: int = 32
    blocks: int = 9
    ops: Ops = Ops()
    multiple = 4

    def setup(self) -> None:
        self.generator = ResNetGenerator(self.width, self.blocks, self.ops)
        self.attention = Attention(self.width, ops=self.ops)

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.paint(images)[0]

    def paint(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns a·G(x) + (1 − a)·x, and the attention a."""
        attention = self.attention(images)
        return attention * self.generator(images) + (1 - attention) * images, attention

    def attend(self, images: jax.Array) -> jax.Array:
        """Returns the attention alone."""
        return self.attention(images)


class AgganCritic(nn.Module):
    """A 70×70 PatchGAN with a norm on its first layer too.

    Once it is `late` in the run, the critic sees only attended pixels and loses its norms.
    """

    width: int = 64
    threshold: float = 0.1
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, inputs: jax.Array, late: jax.Array | bool = False) -> jax.Array:
        """`inputs` is (N, H, W, 4): images stacked with their attention, so that the pool keeps both."""
        x = jnp.where(late & (inputs[..., 3:] < self.threshold), 0, inputs[..., :3])
        for depth in range(4):
            width = self.width * 2**depth
            x = ConvLayer("down" if depth < 3 else "flat", width, None, self.ops, name=f"conv{depth}")(x)
            norm = nn.InstanceNorm(1e-5, use_fast_variance=False, name=f"norm{depth}")
            x = nn.leaky_relu(jnp.where(late, x, norm(x)), 0.2)
        return ConvLayer("flat", 1, None, self.ops, name="conv4")(x)
