"""What a checkpoint holds."""

from typing import Any, NamedTuple

import jax

from forensics_core.nn import Tree
from forensics_core.nn.networks import STATS

Arrays = dict[str, Any]  # a batch
Losses = dict[str, jax.Array]


class TrainState(NamedTuple):
    """Each dict is keyed by network, so every network has an optimiser of its own."""

    step: jax.Array  # updates done
    params: dict[str, Tree]
    average: dict[str, Tree]  # moving averages of weights, and networks taken frozen from another run
    opt_state: dict[str, Tree]
    batch_stats: dict[str, Tree]  # of the networks that have any

    @property
    def weights(self) -> dict[str, Tree]:
        """The values to predict with."""
        return self.params | self.average | ({STATS: self.batch_stats} if self.batch_stats else {})
