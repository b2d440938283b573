"""A run's folder: `config.json`, `checkpoints/`, `metrics.jsonl` and TensorBoard's events."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, location
from forensics_core.config import differences, flatten
from forensics_core.training.locks import hold
from forensics_core.upgrades import RETUNED, upgrade
from forensics_core.versioned import read_versioned, write_json

VERSION = 1
# These change neither the model nor the data, so a run may resume with other values.
_FREE_KEYS: tuple[str, ...] = (
    "num_steps",
    "epochs",
    "checkpoint_every",
    "keep_checkpoints",
    "log_every",
    "validate_every",
)
_FREE_KEYS += ("threads", "processes", "compute_dtype", "profile_steps", "micro_batch_size")
_FREE_KEYS += ("data.data_dir", "data.validation", "data.validation_examples")


class Workdir:
    def __init__(self, path: PathLike) -> None:
        self.path = location(path)
        self.checkpoints = self.path / "checkpoints"
        self._record = self.path / "config.json"

    def holds_a_run(self) -> bool:
        return self._record.is_file()

    def read(self) -> dict[str, Any]:
        """`config` as resolved, and the `facts` that the task found in its data, such as class names."""
        record = read_versioned(self._record, VERSION)
        record.setdefault("begun_by_release_1", "task" not in record["config"])
        upgrade(record["config"])
        if record["begun_by_release_1"] and record["config"]["data"].get("start") == "shipped":
            record["config"]["data"]["start"] = "shipped_self_blends"  # as that model is now called
        return record

    def resolve(self, config: ConfigDict, devices: int, free: Collection[str]) -> None:
        """Fills in an unset batch size. Refuses a folder that holds anything but a run of this config."""
        occupied = self.path.is_file() or any(not entry.name.startswith(".") for entry in self.path.glob("*"))
        if occupied and not self.holds_a_run():
            raise UsageError(f"{self.path} exists and holds no run. Choose another --workdir.")
        if not self._has_progress():
            config.batch_size = config.batch_size or devices
            return
        record = self.read()
        stored = record["config"]
        if record["begun_by_release_1"]:
            _keep_recipe(stored, config)
        config.batch_size = config.batch_size or stored["batch_size"]
        if changed := differences(stored, config, {*_FREE_KEYS, *free}):
            more = f"; {len(changed) - 3} more differ" if len(changed) > 3 else ""
            self._refuse("; ".join(changed[:3]) + more)

    @contextmanager
    def claim(self, config: ConfigDict, facts: Mapping[str, Any], examples: int) -> Iterator[None]:
        """Holds the folder against other runs, and records the config."""
        self.path.mkdir(parents=True, exist_ok=True)
        with hold(self.path):
            before = self.read() if self._has_progress() else {"facts": {}}
            if changed := differences(before["facts"], ConfigDict(facts), ()):
                self._refuse(f"in the data, {changed[0]}")
            if before.get("examples", examples) != examples:
                message = (
                    "The data had %d examples and now has %d, so the order and the held-out part change."
                )
                logging.getLogger("magjax").warning(message, before["examples"], examples)
            record = {"config": config.to_dict(), "facts": facts, "examples": examples}
            record["begun_by_release_1"] = before.get("begun_by_release_1", False)
            write_json(self._record, {"version": VERSION, **record})
            yield

    def _has_progress(self) -> bool:
        """A start that saved nothing, perhaps for want of memory, binds no later one to its config."""
        return self.holds_a_run() and any(entry.name.isdecimal() for entry in self.checkpoints.glob("*"))

    def _refuse(self, reason: str) -> None:
        raise UsageError(f"{self.path} holds a run of another config: {reason}. Choose another --workdir.")


def _keep_recipe(stored: Mapping[str, Any], config: ConfigDict) -> None:
    now = dict(flatten(config))
    for key, value in flatten(stored):
        if now.get(key) in RETUNED.get(key, ()) and now[key] != value:
            logging.getLogger("magjax").warning("This run began with %s=%s, and keeps it.", key, value)
            config.update_from_flattened_dict({key: value})
