"""The paper's MAG through the real loop, on all devices: its input, a checkpoint, and a second start."""

import json
import shutil
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

import magjax

_MOST_ERROR = 0.01  # a GPU adds in no fixed order


def resumed(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """The last step is taken twice: in an unbroken run, and from the checkpoint before it."""
    config.batch_size, config.data.validation_examples = jax.device_count(), 1
    config.checkpoint_every, found = config.num_steps - 1, []
    for _ in range(2):
        shutil.rmtree(workdir / "checkpoints" / str(config.num_steps), ignore_errors=True)
        magjax.train(config, workdir)
        found.append(json.loads((workdir / "metrics.jsonl").read_text().splitlines()[-1]))
    unbroken, again = found
    error = max(abs(again[key] / value - 1) for key, value in unbroken.items() if key.startswith("loss"))
    return {"steps": config.num_steps, "loss_error": error, "passed": error < _MOST_ERROR}
