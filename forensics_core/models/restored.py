"""What every loaded model shows of its network."""

from typing import Any

from forensics_core.nn import Tree


class Restored:
    """`module.apply(variables, ...)` runs the Flax module as it was trained, on a batch of any size."""

    module: Any
    variables: Tree  # `params`, and `batch_stats` or a frozen backbone if it has them
    step: int

    @property
    def params(self) -> Tree:
        return self.variables["params"]
