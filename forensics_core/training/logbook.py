"""A run's `metrics.jsonl`, TensorBoard events and pictures."""

import io
import json
import math
import struct
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from forensics_base.locations import Location, is_remote, write_atomically
from input_pipeline.media.images import encode


class Logbook:
    """Locally every line is written at once. A bucket cannot append, so there they wait for `flush`."""

    def __init__(self, folder: Location, start: int) -> None:
        """Forgets what a killed run wrote after step `start`, since those steps run again."""
        self._folder, self._remote = folder, is_remote(folder)
        self._lines, self._events, self._events_name = io.BytesIO(), io.BytesIO(), _events_name()
        with suppress(FileNotFoundError):
            lines = (folder / "metrics.jsonl").read_bytes().splitlines(keepends=True)
            self._lines.writelines(line for line in lines if 0 < _step_of(line) <= start)
        write_atomically(folder / "metrics.jsonl", self._lines.getvalue())
        if not self._remote:
            self._lines = io.BytesIO()
        self._record(step=0, file_version="brain.Event:2")
        self._record(step=start + 1, session_log=SessionLog(status=SessionLog.START))  # hides later steps

    def write(self, step: int, scalars: Mapping[str, float], pictures: Mapping[str, np.ndarray]) -> None:
        """Pictures are uint8 (H, W, 3). The latest of each name is also left in the folder as a PNG."""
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
        """It comes before each checkpoint, so that the log never lacks a step that was saved."""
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
        """tensorboardX's own writer appends from a thread, which hides a full disk."""
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        for part in struct.pack("<Q", len(event)), event:
            self._events.write(part + struct.pack("<I", masked_crc32c(part)))


def _events_name() -> str:
    return f"events.out.tfevents.{time.time():.6f}"


def _step_of(line: bytes) -> int:
    """0 for a line that was cut off."""
    with suppress(ValueError, KeyError, TypeError):
        return int(json.loads(line)["step"]) if line.endswith(b"\n") else 0
    return 0
