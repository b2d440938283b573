"""The multi-person video detector, which learns from videos' labels alone whose face was swapped.

It is from Zhou, Wang, Liang and Shen, "Face Forensics in the Wild", CVPR 2021. A video is a bag with one
label, and its instances are K face tracks, one for each person, of T frames each.

    X = encoder(faces)                                       the features of each face
    S = F3([X, H1, H2]), H1 = F1(X), H2 = F2([X, H1])        short-term aggregation
    L = S·softmax(SᵀS) + S                                   long-term aggregation
    Y = the maximum of L over time                           a vector for each track
    a = softmax over the tracks of wᵀ·tanh(Wᵀ·Y)             attention
    the video's logit = classifier(Σ a·Y)

The paper writes a track as D×T. Here the features come last, so a video is (K, T, D). Videos are padded to
one shape, and the mask `seen`, (K, T), is false for the padding. Padding changes no result.

The paper trains it with Adam at 1e-4, on batches of 32 videos. "Our choice" marks what we decided where our
sources are silent, or cannot work as written.

This file imports nothing of the project, so it can be copied into another. The loss of a batch is:

    logits = Detector(encoder).apply({"params": params}, faces, seen)
    loss, terms = detector_loss(logits, labels)
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.special import entr

MASKED = -1e9  # This stands for −∞, which would make the gradients of an empty track NaN.


class Logits(NamedTuple):
    """The verdict on one video, in log-odds of a swap. For a batch, each field has a first axis B."""

    video: jax.Array  # ()
    tracks: jax.Array  # (K,)
    attention: jax.Array  # (K,), the paper's a, which sums to 1


class ShortTermBlock(nn.Module):
    """One of F1, F2 and F3: norm, ReLU, 1×1, norm, ReLU, dilated temporal convolution, norm, 1×1.

    A 1×1 convolution is a dense layer. Layer norm is our choice: it keeps the padding out of the statistics.
    """

    width: int
    dilation: int

    @nn.compact
    def __call__(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """Turns (K, T, D) into (K, T, width). Stored models fix the names of the first two norms."""
        x = nn.relu(nn.LayerNorm(name="LayerNorm_1")(x))
        x = nn.Dense(self.width)(x)
        x = nn.relu(nn.LayerNorm(name="LayerNorm_0")(x))
        x = jnp.where(seen[..., None], x, 0)  # The convolution reads padding as the track's end.
        x = nn.Conv(self.width, kernel_size=(3,), kernel_dilation=self.dilation)(x)
        x = nn.LayerNorm(name="LayerNorm_2")(x)
        return nn.Dense(self.width)(x)


class Aggregator(nn.Module):
    """All that follows the encoder: it turns one video's features X into its `Logits`."""

    width: int = 512  # The width of H1, H2, S and the attention is our choice.

    def setup(self) -> None:
        # The dilations are our choice.
        self.short_term = [ShortTermBlock(self.width, dilation) for dilation in (1, 2, 4)]
        self.attention = nn.Sequential(
            [
                nn.Dense(self.width, use_bias=False),  # W
                jnp.tanh,
                nn.Dense(1, use_bias=False),  # w
            ]
        )
        self.classifier = nn.Dense(2, kernel_init=nn.initializers.normal(0.01))

    def __call__(self, x: jax.Array, seen: jax.Array) -> Logits:
        """Judges one video from X, (K, T, D)."""
        return self.decide(self.pool(x, seen), present=seen.any(axis=1))

    def pool(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """Turns X, (K, T, D), into Y, (K, width). A track that is all padding gets zeros."""
        short_term = self.aggregate_short_term(x, seen)  # S
        long_term = self.aggregate_long_term(short_term, seen)  # L
        y = jnp.where(seen[..., None], long_term, MASKED).max(axis=1)
        return jnp.where(seen.any(axis=1)[:, None], y, 0)

    def aggregate_short_term(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        """Returns S, (K, T, width), in which each frame has seen its neighbours."""
        f1, f2, f3 = self.short_term
        h1 = f1(x, seen)
        x_h1 = jnp.concatenate([x, h1], axis=-1)
        h2 = f2(x_h1, seen)
        x_h1_h2 = jnp.concatenate([x_h1, h2], axis=-1)
        return f3(x_h1_h2, seen)

    def aggregate_long_term(self, s: jax.Array, seen: jax.Array) -> jax.Array:
        """Returns L, (K, T, width), which adds to each frame a weighted mean of all frames of its track."""
        similarity = s @ s.mT / s.shape[-1] ** 0.5  # (K, T, T). Dividing by √width is our choice.
        weights = jax.nn.softmax(jnp.where(seen[:, None, :], similarity, MASKED))
        return weights @ s + s

    def decide(self, y: jax.Array, present: jax.Array) -> Logits:
        """Judges the video and its tracks from Y, (K, width). `present`, (K,), is false for padding.

        The paper calls a track fake if its a is over 0.75. That flags the only face of every one-person
        video, and never two faces. So our choice is to give each track the classifier's logit of its own Y.
        """
        a = self.attend(y, present)
        return Logits(video=self.classify(a @ y), tracks=self.classify(y), attention=a)

    def attend(self, y: jax.Array, present: jax.Array) -> jax.Array:
        """Returns a, (K,), each track's share of the video."""
        return jax.nn.softmax(jnp.where(present, self.attention(y)[:, 0], MASKED))

    def classify(self, y: jax.Array) -> jax.Array:
        """Turns (..., width) into (...): the two-way classifier's logit of "fake" less that of "real"."""
        two_way = self.classifier(y)
        return two_way[..., 1] - two_way[..., 0]


class Detector(nn.Module):
    """The whole detector. `encoder` turns faces, (N, H, W, 3), into (N, D). The paper's is ResNet-50."""

    encoder: nn.Module
    aggregator: Aggregator = Aggregator()

    def __call__(self, faces: jax.Array, seen: jax.Array) -> Logits:
        """Judges B videos from their faces, (B, K, T, H, W, 3), and the mask `seen`, (B, K, T)."""
        x = self.encoder(faces.reshape(-1, *faces.shape[-3:])).reshape(*seen.shape, -1)
        # The same aggregator, with the same parameters, judges each video of the batch.
        each_video = nn.vmap(
            Aggregator.__call__, variable_axes={"params": None}, split_rngs={"params": False}
        )
        return each_video(self.aggregator, x, seen)


def detector_loss(
    logits: Logits, labels: jax.Array, sparsity_weight: float = 0.001
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Returns the loss of B videos, and its two terms by name. `labels`, (B,), are 1 for fake and 0 for real.

    The paper adds 0.001·‖a‖₁ to the cross-entropy, so that few tracks get attention. But the L1 norm of a
    softmax is always 1, and has no gradient. So our choice is the entropy of a, which is least when one track
    has all the attention.
    """
    video = cross_entropy(logits.video, labels).mean()
    entropy = entr(logits.attention + 1e-12).sum(axis=1).mean()  # At exactly 0, its slope is infinite.
    return video + sparsity_weight * entropy, {"video": video, "entropy": entropy}


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Returns the two-way classifier's cross-entropy, for each logit of `Aggregator.classify`."""
    return -labels * jax.nn.log_sigmoid(logits) - (1 - labels) * jax.nn.log_sigmoid(-logits)
