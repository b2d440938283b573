"""A file for each value of `aggregator.kind`. `seen`, (K, T), is false for padding.

One whose `pool` is the mean over frames says so with `averages = True`. A long track has the mean of its
windows' vectors, or their maximum if the aggregator has `over_windows = "max"`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from forensics_base.registry import Decorated
from forensics_core.nn import networks

AGGREGATORS = networks.Modules("aggregator", __name__)


class Logits(NamedTuple):
    """Of "swapped"."""

    video: jax.Array  # ()
    tracks: jax.Array  # (K,)
    attention: jax.Array  # (K,), summing to 1
    patches: jax.Array | None = None  # (K, T, P), which carry the tracks' loss if the features are logits


def register_aggregator(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `aggregator.kind=NAME` of a Flax module that has two methods, each for one video of K tracks.

    `pool(x, seen)` takes features (K, T, D) and a bool (K, T) to a vector for each track, (K, Y).
    `decide(y, present)` takes those and a bool (K,) to the video's logit (), the tracks' logits (K,) and
    their attention (K,).
    """
    return AGGREGATORS.register(name, networks.module_class)


def build_aggregator(settings: Mapping[str, Any]) -> nn.Module:
    return networks.build(AGGREGATORS[settings["kind"]], settings)


def aggregate(module: Any, x: jax.Array, seen: jax.Array, keys: jax.Array | None = None) -> Logits:
    """A `method` for Flax's `apply`: both steps."""
    y = module.pool(x, seen, **networks.options_for(module.pool, keys))
    networks.require_shape(module, y, len(x), None)
    found = Logits(*module.decide(y, seen.any(1), **networks.options_for(module.decide, keys)))
    for values, shape in zip(found[:3], ((), (len(x),), (len(x),)), strict=True):
        networks.require_shape(module, values, *shape)
    return found._replace(patches=x) if getattr(module, "per_patch", False) else found
