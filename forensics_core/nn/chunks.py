"""Runs a compiled function on any number of rows."""

from collections.abc import Callable

import jax
import numpy as np

from forensics_core.nn import Tree


def in_chunks(function: Callable[[np.ndarray], Tree], rows: np.ndarray, size: int) -> Tree:
    """Pads the last chunk, so that one shape is compiled."""
    padded = np.resize(rows, (len(rows) + -len(rows) % size, *rows.shape[1:]))
    parts = [function(chunk) for chunk in np.split(padded, len(padded) // size)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)
