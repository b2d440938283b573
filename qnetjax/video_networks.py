"""The networks that a video config chooses: an encoder of faces, and an aggregator of their features.

Both are Flax modules as `forensics_core.networks` describes them. An encoder may also have:

- `clips = True`, if it takes clips, (N, T, S, S, 3). Each frame of a clip then has the clip's features.
- a submodule named `trunk`, which `data.pretrained` fills, after `from_torch(arrays)` if there is one.
  Without a `trunk`, it fills the adapters of a submodule named `dinov2`.
- `needs_pretrained = True`, for a warning when a run starts without `data.pretrained`.

A long track is pooled a window at a time, and has the mean of its windows' vectors. An aggregator may have:

- `over_windows = "max"`, for their maximum instead.
- `averages = True`, if its `pool` is the mean over frames, so that a window's length does not matter.

If the features are the logits of patches, both have `per_patch = True`.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from forensics_base.registry import Decorated
from forensics_core import networks
from forensics_core.backbones.dinov2 import PATCH, WithDinov2
from forensics_core.backbones.resnet import RESNETS, pretrained_resnet
from forensics_core.batching import Network
from forensics_core.cache import kept_jit
from forensics_core.layers import Ops, Tree, from_uint8
from qnetjax.detector import Aggregator

ENCODERS = networks.Modules(
    "encoder",
    dict.fromkeys(["resnet50", "resnet18", "dinov2"], __name__)
    | dict.fromkeys(["xception", "mesonet", "patch_forensics", "c3d", "i3d"], "qnetjax.baselines"),
)
AGGREGATORS = networks.Modules(
    "aggregator", {"paper": __name__} | dict.fromkeys(["plain", "smil", "patches"], "qnetjax.baselines")
)
_RADIUS = 16.0
PARTS = ("short_term", "long_term", "attention")  # An ablation can leave one of these out.


def register_encoder(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `encoder.kind=NAME` of a Flax module from faces, (N, S, S, 3) in [-1, 1], to features, (N, D)."""
    return ENCODERS.register(name, networks.module_class)


def register_aggregator(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `aggregator.kind=NAME` of a Flax module that has two methods, each for one video of K tracks.

    `pool(x, seen)` takes features (K, T, D) and a bool (K, T) to a vector for each track, (K, Y).
    `decide(y, present)` takes those and a bool (K,) to the video's logit (), the tracks' logits (K,) and
    their attention (K,).
    """
    return AGGREGATORS.register(name, networks.module_class)


def build_encoder(settings: Mapping[str, Any], compute_dtype: str = "float32") -> nn.Module:
    """Builds the encoder of a config's `encoder` section, with the device's fast operations."""
    return networks.build(ENCODERS[settings["kind"]], settings, compute_dtype)


def build_aggregator(settings: Mapping[str, Any], compute_dtype: str = "float32") -> nn.Module:
    """Builds the aggregator of a config's `aggregator` section."""
    return networks.build(AGGREGATORS[settings["kind"]], settings, compute_dtype)


def takes_clips(encoder: nn.Module) -> bool:
    """Says whether an encoder takes clips, and not single faces."""
    return getattr(encoder, "clips", False)


def encoder_inputs(encoder: nn.Module, tracks: jax.Array) -> jax.Array:
    """Turns uint8 tracks, (..., T, S, S, 3), into one batch of faces or of clips."""
    one = tracks.shape[-4:] if takes_clips(encoder) else tracks.shape[-3:]
    return from_uint8(tracks.reshape(-1, *one))


def compile_encoder(encoder: nn.Module, variables: Tree, frames: int) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a trained encoder's fastest form, from a track's uint8 faces to their features, (T, D).

    An encoder of clips takes them `frames` at a time.
    """
    apply, variables = networks.for_inference(encoder, variables)
    jitted = kept_jit(lambda variables, faces: apply(variables, encoder_inputs(encoder, faces)), encoder)
    if not takes_clips(encoder):
        return Network(jitted, variables, on_cpu=[1, 4], batch=32)
    network = Network(jitted, variables, on_cpu=[1], batch=4)

    def encode_clips(faces: np.ndarray) -> np.ndarray:
        # Training loops a short clip too.
        clips = [
            np.resize(faces[i : i + frames], (frames, *faces.shape[1:])) for i in range(0, len(faces), frames)
        ]
        return np.asarray(network(np.array(clips))).repeat(frames, axis=0)[: len(faces)]

    return encode_clips


@register_aggregator("paper")
class PaperAggregator(Aggregator):
    """The paper's aggregator, with the config's choice of a part to leave out."""

    over_windows: str = "mean"  # "max" carries the maximum over time through a whole track.
    without: str = ""  # It is empty or one of PARTS.

    def setup(self) -> None:
        super().setup()
        self.projection = nn.Dense(self.width)  # It stands in for the short-term blocks.

    def aggregate_short_term(self, x: jax.Array, seen: jax.Array) -> jax.Array:
        return self.projection(x) if self.without == "short_term" else super().aggregate_short_term(x, seen)

    def aggregate_long_term(self, s: jax.Array, seen: jax.Array) -> jax.Array:
        return s if self.without == "long_term" else super().aggregate_long_term(s, seen)

    def attend(self, y: jax.Array, present: jax.Array) -> jax.Array:
        return present / present.sum() if self.without == "attention" else super().attend(y, present)


@register_encoder("resnet50")
class ResNet50Encoder(nn.Module):
    """The paper's encoder."""

    imagenet: bool = True
    blocks: int = 0  # It is cut after this stage, and 0 keeps it whole.
    ops: Ops = Ops()
    depth: ClassVar[int] = 50

    def starting_variables(self) -> Tree:
        """Returns the ImageNet weights, if the config asks for them."""
        if not self.imagenet:
            return {}
        return {"params": {f"resnet{self.depth}": pretrained_resnet(self.depth, self.blocks or 4)}}

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        return RESNETS[self.depth](self.blocks or 4, self.ops, name=f"resnet{self.depth}")(faces)


@register_encoder("resnet18")
class ResNet18Encoder(ResNet50Encoder):
    """A cheaper stand-in for the paper's encoder."""

    depth = 18


@register_encoder("dinov2")
class Dinov2Encoder(WithDinov2):
    """Our own encoder, which the shipped models have: frozen DINOv2 with adapters."""

    blocks: int = 0  # It is cut after this block, and 0 keeps it whole.
    unit_length: bool = False  # The features lie on a sphere, as in GenD (Yermakov et al. 2026).
    multiple = PATCH

    @nn.compact
    def __call__(self, faces: jax.Array) -> jax.Array:
        last = min(self.blocks or 12, 12)
        taps = (*(tap for tap in (4, 9) if tap < last), last)
        x = jnp.concatenate(
            [part for tokens in self.backbone(taps)(faces) for part in _summarise(tokens)], -1
        )
        # Either scale suits a linear layer on these features to the adapters' learning rate.
        return _RADIUS * x / jnp.sqrt(jnp.square(x).sum(-1, keepdims=True)) if self.unit_length else 0.2 * x


def _summarise(tokens: jax.Array) -> tuple[jax.Array, ...]:
    """Returns the class token, the patches' mean, and how the face in the middle differs from that mean.

    A swap is a face that does not match its surroundings, which a mean over all patches hides.
    """
    side = math.isqrt(tokens.shape[1] - 1)
    patches = tokens[:, 1:].reshape(len(tokens), side, side, -1)
    face = patches[:, side // 4 : side - side // 8, side // 4 : side - side // 4]
    whole = patches.mean((1, 2))
    return tokens[:, 0] / 2, whole / 2, 2 * (face.mean((1, 2)) - whole)
