"""A run's `metrics.jsonl` and TensorBoard events."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

from forensics_core.versioned import write_atomically
from input_pipeline.images import encode


class Logbook:
    def __init__(self, folder: Path, start: int) -> None:
        """Forgets what a killed run wrote after step `start`, since those steps run again."""
        self._folder, self._lines = folder, folder / "metrics.jsonl"
        lines = self._lines.read_bytes().splitlines(keepends=True) if self._lines.exists() else []
        kept = (line for line in lines if line.endswith(b"\n") and json.loads(line)["step"] <= start)
        write_atomically(self._lines, b"".join(kept))
        self._events = SummaryWriter(str(folder), purge_step=start + 1)

    def write(self, step: int, scalars: Mapping[str, float], pictures: Mapping[str, np.ndarray]) -> None:
        """Pictures are uint8 (H, W, 3). The latest of each name is also left in the folder as a PNG."""
        scalars = {name: value for name, value in scalars.items() if math.isfinite(value)}
        with self._lines.open("a") as file:
            file.write(json.dumps({"step": step, **scalars}) + "\n")
        for name, value in scalars.items():
            self._events.add_scalar(name, value, step)
        for name, picture in pictures.items():
            self._events.add_image(name, picture, step, dataformats="HWC")
            write_atomically(self._folder / f"{name}.png", encode(picture, "PNG", compress_level=1))
        self._events.flush()

    def close(self) -> None:
        self._events.close()
