"""Runs a compiled function on any number of rows."""

from collections.abc import Callable

import jax
import numpy as np

from forensics_core.nn import Tree
from forensics_core.nn.platforms import on_cpu

_WIDER = 16  # an accelerator's chunk, in those of a CPU


def in_chunks(function: Callable[[np.ndarray], Tree], rows: np.ndarray, size: int) -> Tree:
    """`size` suits a CPU. The last chunk is padded, so that few shapes are compiled."""
    size *= 1 if on_cpu() or len(rows) <= size else _WIDER
    padded = np.resize(rows, (len(rows) + -len(rows) % size, *rows.shape[1:]))
    parts = [function(chunk) for chunk in np.split(padded, len(padded) // size)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)
