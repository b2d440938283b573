"""A file for each value of `encoder.kind`: from single faces to the features X.

One with `clips = True` takes clips (N, T, S, S, 3), and each frame of a clip then has the clip's features.
`data.pretrained` fills the submodule named `trunk`, after the encoder's `from_torch(arrays)` if it has one;
with `needs_pretrained = True`, a start without it gets a warning.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from forensics_base.errors import UsageError
from forensics_base.registry import Decorated
from forensics_core.models.traces import kept_jit
from forensics_core.nn import Tree, networks
from forensics_core.nn.backbones.state_dict import imported, read_state_dict
from forensics_core.nn.chunks import in_chunks
from forensics_core.nn.layers import from_bytes

ENCODERS = networks.Modules("encoder", __name__)


def register_encoder(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `encoder.kind=NAME` of a Flax module from faces, (N, S, S, 3) in [-1, 1], to features, (N, D)."""
    return ENCODERS.register(name, networks.module_class)


def build_encoder(settings: Mapping[str, Any]) -> nn.Module:
    return networks.build(ENCODERS[settings["kind"]], settings)


def takes_clips(encoder: nn.Module) -> bool:
    return getattr(encoder, "clips", False)


def inputs_of(encoder: nn.Module, tracks: jax.Array) -> jax.Array:
    """From uint8 (..., T, S, S, 3) to one batch of faces or of clips."""
    return from_bytes(tracks.reshape(-1, *tracks.shape[-4 if takes_clips(encoder) else -3 :]))


def pretrained_variables(encoder: nn.Module, path: str, size: int, frames: int) -> Tree:
    """Starting variables from a PyTorch state dict. Raises `UsageError`."""
    arrays, frozen = (
        getattr(encoder, "from_torch", dict)(read_state_dict(path)),
        networks.frozen_variables(encoder),
    )
    shapes = jax.eval_shape(
        lambda track: networks.init(encoder, jax.random.key(0), frozen, inputs_of(encoder, track))[1],
        jax.ShapeDtypeStruct((frames, size, size, 3), np.uint8),
    )
    if "trunk" not in shapes.get("params", {}):
        raise UsageError("This encoder has no submodule named trunk, which data.pretrained would fill.")
    return {
        kind: {"trunk": imported(arrays, each["trunk"], path)}
        for kind, each in shapes.items()
        if "trunk" in each
    }


def compiled(encoder: nn.Module, variables: Tree, frames: int) -> Callable[[np.ndarray], np.ndarray]:
    """A trained encoder in its fastest form, for any number of uint8 faces or a clip of up to `frames`."""
    apply, placed = networks.for_inference(encoder, variables)
    encode = functools.partial(
        kept_jit(lambda variables, faces: apply(variables, inputs_of(encoder, faces)), encoder), placed
    )
    if takes_clips(encoder):  # a short one is looped, as in training
        return lambda faces: np.repeat(
            np.asarray(encode(np.resize(faces, (frames, *faces.shape[1:])))), len(faces), 0
        )
    return lambda faces: in_chunks(encode, faces, 1 if len(faces) == 1 else 4)
