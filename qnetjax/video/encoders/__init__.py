"""A file for each value of `encoder.kind`: from single faces to the features X."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from forensics_core.nn import Tree, networks
from forensics_core.nn.chunks import in_chunks
from forensics_core.nn.layers import from_bytes
from input_pipeline.registry import Decorated

ENCODERS = networks.Modules("encoder", __name__)


def register_encoder(name: str) -> Callable[[Decorated], Decorated]:
    """Makes `encoder.kind=NAME` of a Flax module from faces, (N, S, S, 3) in [-1, 1], to features, (N, D)."""
    return ENCODERS.register(name, networks.module_class)


def build_encoder(settings: Mapping[str, Any]) -> nn.Module:
    return networks.build(ENCODERS[settings["kind"]], settings)


def compiled(encoder: nn.Module, variables: Tree) -> Callable[[np.ndarray], np.ndarray]:
    """A trained encoder in its fastest form, for any number of uint8 faces."""
    apply, placed = networks.for_inference(encoder, variables)
    encode = jax.jit(lambda variables, faces: apply(variables, from_bytes(faces)))
    return lambda faces: in_chunks(lambda chunk: encode(placed, chunk), faces, 1 if len(faces) == 1 else 4)
