"""A user's plug-in: a part of each kind, every network with batch norm."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import magjax
import qnetjax


def normed(x, train):
    return nn.BatchNorm(use_running_average=not train, momentum=0.5)(x)


@magjax.register_annotator("mine")
class Annotator(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, images, train):
        x = nn.Dense(3, use_bias=False)(jnp.tanh(normed(images, train) + 1))
        return nn.Dense(self.outputs)(jnp.tanh(normed(x, train)))


@magjax.register_annotator("halved")
class Halved(nn.Module):
    @nn.compact
    def __call__(self, images):
        return nn.Dense(2)(images[:, ::2, ::2])


@magjax.register_translator("mine")
class Translator(nn.Module):
    width: int

    @nn.compact
    def __call__(self, images, train):
        x = nn.Dropout(0.1, deterministic=not train)(nn.Dense(self.width)(normed(images, train)))
        return jnp.tanh(nn.Dense(3)(x))


@qnetjax.register_encoder("mine")
class Encoder(nn.Module):
    @nn.compact
    def __call__(self, faces, train):
        return jnp.tanh(nn.Dense(4)(normed(faces, train))).mean((1, 2))


@qnetjax.register_aggregator("mine")
class Aggregator(nn.Module):
    def setup(self):
        self.norm, self.head = nn.BatchNorm(momentum=0.5), nn.Dense(1)

    def pool(self, x, seen, train):
        return self.norm(x, use_running_average=not train).max(1, where=seen[..., None], initial=-9)

    def decide(self, y, present):
        tracks = self.head(y)[:, 0]
        attention = jax.nn.softmax(tracks, where=present)
        return attention @ tracks, tracks, attention


@magjax.register_method("red")
def red(pixels):
    return magjax.Detection.of(pixels[..., 0] / np.float32(255))
