"""Saving and restoring with Orbax. Arrays are read whole, so any count of devices and hosts can read them."""

import logging
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from forensics_base.errors import RunStopped, UsageError
from forensics_base.locations import Location, is_bucket_error, is_remote
from forensics_base.parallel import read_ahead
from forensics_core import devices
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Tree
from forensics_core.networks import STATS
from forensics_core.optimisers import TrainState

log = logging.getLogger("magjax")


class Checkpoints:
    """A run's checkpoints, one in each `<folder>/<step>/`.

    The weights lie apart from the optimiser's state, which predicting need not read. Restoring them writes
    nothing, so a live run's folder can be read.
    """

    def __init__(self, folder: Location) -> None:
        self._folder = epath.Path(folder if is_remote(folder) else folder.resolve())
        self._manager: ocp.CheckpointManager | None = None
        self._saving = 0  # the step that is being written

    def restore_weights(self, step: int | None = None) -> tuple[int, dict[str, Tree]]:
        """Returns the step, by default the newest undamaged one, and the weights to predict with."""
        if step is not None and step not in (steps := self._steps()):
            raise UsageError(
                f"{self._folder} has no step {step}. It has: {', '.join(map(str, steps)) or 'none'}."
            )
        step, items = self._newest({"weights": None}, step)
        if not items:
            raise UsageError(f"{self._folder} holds no checkpoint yet.")
        saved = items["weights"]
        return step, saved.pop("params") | (saved.pop("average") or {}) | saved

    def resume(self, shapes: TrainState, keep: int) -> TrainState | None:
        """Returns the newest undamaged state as NumPy arrays, or None. It must be called before `save`."""
        with devices.hosts_together():
            step, items = self._newest(_items(shapes))
        if len(set(steps := devices.from_each_host(step))) > 1:
            raise UsageError(
                f"The hosts would resume at different steps, {steps}. Do all see {self._folder}?"
            )
        with devices.hosts_together():
            if devices.is_first_host():
                self._set_aside_after(step)
        # On a CPU a background write would take the step's cores, and memory for a second state.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep, cleanup_tmp_directories=True, enable_async_checkpointing=not on_cpu()
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)
        if not items:
            return None
        training = items["training"]
        return shapes._replace(**items["weights"], step=training["step"], opt_state=training["moments"])

    def save(self, state: TrainState, wait: bool = True) -> None:
        """Saves the state. Without `wait` it may return early, and the next call reports any fault."""
        assert self._manager, "resume comes first"
        with self._writing():
            self._manager.wait_until_finished()
        items = _items(devices.as_global_arrays(state))
        parts = {name: ocp.args.StandardSave(item) for name, item in items.items()}
        if not all(_each_leaf(lambda leaf: np.isfinite(leaf).all(), state)):
            raise RunStopped(
                f"Weights are not finite after step {int(state.step)}. Earlier checkpoints are kept.", 1
            )
        sums = ocp.args.JsonSave({name: _checksum(item) for name, item in _items(state).items()})
        self._saving = int(state.step)
        with self._writing():
            self._check_room(state)
            self._manager.save(self._saving, args=ocp.args.Composite(**parts, checksums=sums))
            if wait:
                self._manager.wait_until_finished()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # TensorStore and Orbax raise many kinds, plain Exception among them
            reason = " ".join(str(error).split())[:300]
            raise RunStopped(
                f"Step {self._saving} could not be saved in {self._folder}. {reason}. Earlier checkpoints "
                "are kept, and the same command goes on from them.",
                1,
            ) from error

    def close(self) -> None:
        """Waits for the last save to end."""
        if self._manager:
            with self._writing():
                self._manager.close()

    def _set_aside_after(self, step: int) -> None:
        for damaged in (each for each in self._steps() if each > step):
            aside = self._folder.parent / f"damaged-{damaged}-{uuid.uuid4().hex[:6]}"
            (self._folder / str(damaged)).rename(aside)
            log.warning("The damaged checkpoint is now %s, which you may delete.", aside)

    def _check_room(self, state: TrainState) -> None:
        """Refuses a save that cannot fit, for which Orbax would print a traceback for every array."""
        needed = sum(leaf.nbytes for leaf in jax.tree.leaves(state)) + 2**20
        if devices.any_host(not is_remote(self._folder) and shutil.disk_usage(self._folder).free < needed):
            raise OSError(f"The disk is full: a checkpoint needs {needed / 1e6:.0f} MB")

    def _steps(self) -> list[int]:
        return sorted(ocp.utils.checkpoint_steps(self._folder)) if self._folder.exists() else []

    def _newest(self, shapes: Mapping[str, Tree], only: int | None = None) -> tuple[int, dict[str, Tree]]:
        damaged = []
        for step in reversed(self._steps()) if only is None else [only]:
            # A second try tells a passing fault from damage.
            if not (items := self._try_to_read(step, shapes) or self._try_to_read(step, shapes)):
                damaged.append(step)
                continue
            for later in damaged:
                log.warning("%s is damaged, so step %d is used.", self._folder / str(later), step)
            return step, items
        if damaged:
            fault = f"{self._folder / str(damaged[0])} is damaged or is of another model"
            if only is None:
                fault += ", and no earlier checkpoint is whole"
            raise UsageError(f"{fault}. Nothing was changed.")
        return 0, {}

    def _try_to_read(self, step: int, shapes: Mapping[str, Tree]) -> dict[str, Tree]:
        """Returns the items of a checkpoint that `shapes` names, or nothing if it is damaged."""
        try:
            return {name: self._read(step, name, item) for name, item in shapes.items()}
        except Exception as error:  # TensorStore and Orbax raise many kinds.
            if isinstance(error, MemoryError | PermissionError | ConnectionError) or is_bucket_error(error):
                raise
            log.debug("Orbax said:", exc_info=True)
            return {}

    def _read(self, step: int, name: str, shapes: Tree) -> Tree:
        folder, handler = self._folder / str(step), ocp.StandardCheckpointHandler()
        shapes = handler.metadata(folder / name).tree if shapes is None else shapes
        blank = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), shapes)
        item = handler.restore(folder / name, args=ocp.args.StandardRestore(blank))
        if _checksum(item) != ocp.JsonCheckpointHandler().restore(folder / "checksums")[name]:
            raise ValueError("The checksum differs.")
        return item


def _checksum(item: Tree) -> int:
    """Returns the sum of the leaves' CRCs, since TensorStore does not notice every changed byte."""
    return sum(_each_leaf(lambda leaf: zlib.crc32(np.ascontiguousarray(leaf).data), item))


def _each_leaf(function: Callable[[Any], Any], tree: Tree) -> list[Any]:
    return [future.result() for future in read_ahead(function, jax.tree.leaves(tree))]


def _items(state: TrainState) -> dict[str, Tree]:
    stats = {STATS: state.batch_stats} if state.batch_stats else {}
    return {
        "weights": {"params": state.params, "average": state.average, **stats},
        "training": {"step": state.step, "moments": state.opt_state},
    }
