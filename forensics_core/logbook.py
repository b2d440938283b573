"""What a run records of itself: `metrics.jsonl`, TensorBoard's events, pictures and a profile."""

import io
import json
import logging
import math
import struct
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from forensics_base.locations import Location, is_remote, write_atomically
from forensics_core.layers import Tree
from forensics_core.optimisers import Arrays
from input_pipeline.media.images import encode

_WARM_UP = 2  # the first steps, which compile, are not measured
log = logging.getLogger("magjax")


class Logbook:
    """Writes a run's figures at once. A bucket cannot append, so there they wait for the next `flush`."""

    def __init__(self, folder: Location, start: int) -> None:
        """Forgets what a killed run wrote after step `start`, since those steps run again."""
        self._folder = folder
        self._remote = is_remote(folder)
        self._lines, self._events = io.BytesIO(), io.BytesIO()  # what the next `flush` writes
        self._events_name = _events_name()
        with suppress(FileNotFoundError):
            lines = (folder / "metrics.jsonl").read_bytes().splitlines(keepends=True)
            self._lines.writelines(line for line in lines if 0 < _step_of(line) <= start)
        write_atomically(folder / "metrics.jsonl", self._lines.getvalue())
        if not self._remote:
            self._lines = io.BytesIO()
        self._record(step=0, file_version="brain.Event:2")
        self._record(step=start + 1, session_log=SessionLog(status=SessionLog.START))  # hides later steps

    def write(self, step: int, scalars: Mapping[str, float], pictures: Mapping[str, np.ndarray]) -> None:
        """Logs figures and uint8 (H, W, 3) pictures. The latest pictures are also saved as PNGs."""
        scalars = {name: value for name, value in scalars.items() if math.isfinite(value)}
        self._lines.write(json.dumps({"step": step, **scalars}).encode() + b"\n")
        for name, value in scalars.items():
            self._record(step=step, summary=summary.scalar(name, value))
        for name, picture in pictures.items():
            self._record(step=step, summary=summary.image(name, picture, dataformats="HWC"))
            write_atomically(self._folder / f"{name}.png", encode(picture, "PNG", compress_level=1))
        if not self._remote:
            self.flush()

    def flush(self) -> None:
        """Writes the buffers. Call it before each checkpoint, so that the log has every saved step."""
        if not self._events.tell():
            return
        for name, waiting in ("metrics.jsonl", self._lines), (self._events_name, self._events):
            with (self._folder / name).open("wb" if self._remote else "ab") as file:
                file.write(waiting.getvalue())
        self._events = io.BytesIO()
        if self._remote:
            self._events_name = _events_name()
        else:
            self._lines = io.BytesIO()

    def _record(self, **fields: Any) -> None:
        """Adds an event. tensorboardX's own writer appends from a thread, which would hide a full disk."""
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        for part in struct.pack("<Q", len(event)), event:
            self._events.write(part + struct.pack("<I", masked_crc32c(part)))


def _events_name() -> str:
    return f"events.out.tfevents.{time.time():.6f}"


def _step_of(line: bytes) -> int:
    """Returns the step of a line of `metrics.jsonl`, or 0 if it was cut off."""
    with suppress(ValueError, KeyError, TypeError):
        return int(json.loads(line)["step"]) if line.endswith(b"\n") else 0
    return 0


class Profiler:
    """Measures the share of a run that is spent waiting for data, and writes a profile on request."""

    def __init__(self, folder: Location, profile_steps: int) -> None:
        self.latest: Tree = {}  # the losses of the step that was dispatched last
        self._folder, self._profile_steps = folder, profile_steps

    def watch(self, batches: Iterable[Arrays]) -> Iterator[Arrays]:
        """Yields the batches. A whole wait counts if the device is idle at its end, which overestimates."""
        waited = started = asked = 0.0
        count = 0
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
            speed, share = (count + 1) / seconds, waited / seconds
            log.info("%.3g steps a second; at most %.1f%% spent waiting for data.", speed, 100 * share)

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


def log_loss_terms(weights: Mapping[str, float], off: Mapping[str, str] | None = None) -> None:
    """Logs the live terms with their weights, and each other term with the reason why it is off.

    `weights` has every term, named by its config key. `off` says why a term cannot act whatever its weight.
    """
    off = off or {}
    live = [f"{name} × {weight:g}" for name, weight in weights.items() if weight and name not in off]
    log.info("Loss terms: %s.", ", ".join(live) or "none")
    for name, weight in weights.items():
        if not weight:
            log.info("%s is off: its weight is 0.", name)
        elif name in off:
            log.warning("%s is off: %s.", name, off[name])
