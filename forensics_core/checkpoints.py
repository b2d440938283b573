"""All use of Orbax. Arrays are stored whole, so any device count can read them."""

import logging
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from forensics_core.state import State, Tree
from input_pipeline.errors import UsageError


class Checkpoints:
    """`<folder>/<step>/` has two items, so that predicting does not read the optimiser's moments."""

    def __init__(self, folder: Path, keep: int | None = None) -> None:
        """Without `keep` nothing is written, so a live run's folder can be read."""
        self._folder = folder.resolve()
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep,
            create=keep is not None,
            cleanup_tmp_directories=keep is not None,
            enable_async_checkpointing=False,
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, state: State) -> None:
        items = _items(jax.device_get(state))
        parts = {name: ocp.args.StandardSave(item) for name, item in items.items()}
        self._manager.save(int(state.step), args=ocp.args.Composite(**parts))

    def restore(self, shapes: State) -> State | None:
        """The newest state, as NumPy arrays; None if there is none."""
        if (step := self._manager.latest_step()) is None:
            return None
        blank = _items(jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), shapes))
        found = self._read(step, {name: ocp.args.StandardRestore(item) for name, item in blank.items()})
        return State(**found["weights"], **found["training"])

    def restore_weights(self) -> tuple[int, dict[str, Tree]]:
        """The newest step, and each network's weights to predict with."""
        if (step := self._manager.latest_step()) is None:
            raise UsageError(f"{self._folder} holds no checkpoint yet.")
        found = self._read(step, {"weights": ocp.args.StandardRestore()})["weights"]
        return step, found["params"] | (found["average"] or {})

    def close(self) -> None:
        self._manager.close()

    def _read(self, step: int, parts: dict[str, ocp.args.StandardRestore]) -> ocp.args.Composite:
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**parts))
        except Exception as error:  # TensorStore and Orbax raise many kinds, plain Exception among them
            logging.getLogger("magjax").debug("Orbax said:", exc_info=True)
            raise UsageError(
                f"{self._folder / str(step)} is damaged or is of another model. "
                "Move it out of that folder to use the checkpoint before it."
            ) from error


def _items(state: State) -> dict[str, Tree]:
    return {
        "weights": {"params": state.params, "average": state.average},
        "training": {"step": state.step, "moments": state.moments},
    }
