"""The nine methods in small, each through the training loop and `evaluate`, on the same steps and bags."""

import json
from pathlib import Path
from typing import Any

import qnetjax
from benchmarks.table2.figures import TITLES, cells, markdown, resampled

_SHARED = {
    "batch_size": 8,
    "micro_batch_size": 8,
    "checkpoint_every": 50,
    "keep_checkpoints": 1,
    "validate_every": 10**6,
    "threads": 1,
    "data.size": 64,
    "data.tracks": 3,
    "data.validation_share": 0.0,
    "data.validation_examples": 1,
    "encoder.imagenet": False,
    "aggregator.width": 32,
    "optimiser.learning_rate": 2e-3,
    "optimiser.warmup_steps": 10,
    "optimiser.decay_from": 0.5,
    "optimiser.clip_norm": 1.0,
}
_RESNET = {
    "encoder.kind": "resnet18",
    "encoder.blocks": 2,
    "encoder.imagenet": True,
    "optimiser.learning_rate": 3e-4,
}
SMALL: dict[str, dict[str, Any]] = {
    "xception": {"encoder.blocks": 4, "encoder.narrowing": 4},
    "mesonet": {},
    "patch_forensics": {"encoder.narrowing": 2},
    "fwa": _RESNET | {"data.tracks": 2},
    "tsn": _RESNET,
    "c3d": {"encoder.narrowing": 16, "data.frames": 8, "optimiser.learning_rate": 1e-3},
    "i3d": {"encoder.blocks": 3, "encoder.narrowing": 8, "data.frames": 8},
    "smil": _RESNET | {"data.frames": 3},
    "ffiw": _RESNET | {"data.frames": 3},
}


def table(out: Path, steps: int, names: list[str]) -> str:
    rows = {}
    for name in names:
        folder = out / f"{steps}_steps" / name
        if not (results := folder / "test/results.json").exists():
            data = {"num_steps": steps, "data.videos": out / "train", "data.data_dir": out}
            qnetjax.train(qnetjax.load_config(name, _SHARED | SMALL[name] | data), folder / "run")
            qnetjax.evaluate_videos(results.parent, out / "test", [folder / "run"], data_dir=out)
        rows[f"`{name}`"] = cells(resampled(json.loads(results.read_text())["results"]))
    return markdown(["method", *TITLES], rows)
