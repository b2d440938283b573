"""Where a run's time goes: the share spent waiting for data, and a profile."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import jax

from forensics_base.locations import Location
from forensics_core.nn import Tree
from forensics_core.training.state import Arrays

_WARM_UP = 2  # steps, which compile
log = logging.getLogger("magjax")


class Profiler:
    def __init__(self, folder: Location, profile_steps: int) -> None:
        self.latest: Tree = {}  # the losses of the step that was dispatched last
        self._folder, self._profile_steps = folder, profile_steps

    def watch(self, batches: Iterable[Arrays]) -> Iterator[Arrays]:
        """A wait counts only if the device had finished by its end, so the share is an upper bound."""
        waited, count, started, asked = 0.0, 0, 0.0, 0.0
        with tempfile.TemporaryDirectory() as scratch:
            try:
                for count, batch in enumerate(batches, start=-_WARM_UP):
                    if count == 0:
                        jax.block_until_ready(self.latest)
                        started = time.perf_counter()
                        if self._profile_steps:
                            jax.profiler.start_trace(scratch, create_perfetto_trace=True)
                    elif count > 0 and all(loss.is_ready() for loss in self.latest.values()):
                        waited += time.perf_counter() - asked
                    if count == self._profile_steps:
                        self._end_profile(Path(scratch))
                    yield batch
                    asked = time.perf_counter()
            finally:
                if started:
                    self._end_profile(Path(scratch))
        if count >= 10:
            seconds = time.perf_counter() - started
            log.info(
                "%.3g steps a second; at most %.1f%% spent waiting for data.",
                (count + 1) / seconds,
                100 * waited / seconds,
            )

    def _end_profile(self, scratch: Path) -> None:
        if not self._profile_steps:
            return
        self._profile_steps = 0
        jax.block_until_ready(self.latest)
        jax.profiler.stop_trace()
        for file in filter(Path.is_file, scratch.rglob("*")):
            target = self._folder / file.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.read_bytes())
        log.info("A profile for TensorBoard and Perfetto is in %s.", self._folder / "plugins/profile")
