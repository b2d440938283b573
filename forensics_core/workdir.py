"""A run's folder: the config that it is bound to, and the lock that keeps other runs out.

It holds `config.json`, `checkpoints/`, `metrics.jsonl`, `trained_on.json` and TensorBoard's events.
"""

import logging
import shlex
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NoReturn

from filelock import FileLock, Timeout
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import Location, PathLike, is_remote, location, write_json
from forensics_core.config import as_flag, changed_keys, differences, flatten
from forensics_core.migrations import MODEL_MIGRATIONS, MODEL_VERSION, Record, read_migrated

BEAT = 10.0  # seconds between renewals of a lease
# These change neither the model nor the data, so a run may resume with other values.
_FREE_KEYS = (
    *("num_steps", "epochs", "checkpoint_every", "keep_checkpoints", "log_every", "validate_every"),
    *("threads", "processes", "compute_dtype", "profile_steps", "micro_batch_size"),
    *("data.data_dir", "data.validation", "data.validation_examples"),
)
_ANY_STEP = "start"  # the key of the calibration that a run inherits
log = logging.getLogger("magjax")


class Workdir:
    """A local or gs:// folder for one run. Its first checkpoint binds it to that run's config."""

    def __init__(self, path: PathLike) -> None:
        self.path = location(path)
        self.checkpoints = self.path / "checkpoints"
        self._record = self.path / "config.json"

    def holds_a_run(self) -> bool:
        """Returns whether a run has been started here."""
        return self._record.is_file()

    def read(self) -> Record:
        """Returns the run's `config`, and the `facts` that its task found in the data, such as class names.

        `pinned` lists any keys that are newer than the run, and keep the values under which it began.
        """
        return read_migrated(self._record, MODEL_MIGRATIONS)

    def begun_config(self) -> Record:
        """Returns the config of a run that has a checkpoint, or else nothing."""
        return self.read()["config"] if self._has_checkpoint() else {}

    def resolve(self, config: ConfigDict, devices: int, free: Collection[str]) -> None:
        """Fills in an unset batch size and the pinned keys. Refuses a folder that holds anything else."""
        occupied = self.path.is_file() or any(not entry.name.startswith(".") for entry in self.path.glob("*"))
        if occupied and not self.holds_a_run():
            raise UsageError(f"{self.path} exists and holds no run. Choose another --workdir.")
        if not self._has_checkpoint():
            config.batch_size = config.batch_size or devices
            return
        stored = self.read()["config"]
        config.batch_size = config.batch_size or stored["batch_size"]
        pinned = changed_keys(self._pinned(), config, ())
        self._require_same(stored, config, {*_FREE_KEYS, *free, *pinned})
        for key, value in pinned.items():
            log.warning("This run is older than the key %s, and goes on as it began, with %s.", key, value)
        config.update_from_flattened_dict(pinned)

    def check_flags(self, config: ConfigDict, flagged: Collection[str]) -> None:
        """Refuses a flag that would change a pinned key, so that `resolve` never overrides one."""
        pinned = self._pinned()
        self._require_same(pinned, config, pinned.keys() - set(flagged))

    @contextmanager
    def claim(
        self, config: ConfigDict, facts: Mapping[str, Any], examples: int, inherited: Record | None = None
    ) -> Iterator[None]:
        """Holds the folder against other runs, and records the config and the start model's calibration."""
        self.path.mkdir(parents=True, exist_ok=True)
        with _lock(self.path):
            before = self.read() if self._has_checkpoint() else {"facts": {}}
            if changed := differences(before["facts"], ConfigDict(facts), ()):
                self._refuse(f"in the data, {changed[0]}")
            if before.get("examples", examples) != examples:
                log.warning(
                    "The data had %d examples and now has %d, so the order and the held-out part change.",
                    *(before["examples"], examples),
                )
            calibrations = before.get("calibrations", {})
            if "config" not in before:
                calibrations = {_ANY_STEP: inherited | {"outdated": True}} if inherited else {}
            elif changed_keys(before["config"], config, set(_FREE_KEYS) - {"data.validation"}):
                calibrations = {step: each for step, each in calibrations.items() if step == _ANY_STEP}
            record = {"version": MODEL_VERSION, "config": config.to_dict(), "facts": facts}
            record |= {"examples": examples, "pinned": before.get("pinned", []), "calibrations": calibrations}
            write_json(self._record, record)
            yield

    def calibration(self, step: int) -> Record:
        """Returns a step's calibration or, if it has none, the start model's, which is marked outdated."""
        calibrations = self.read().get("calibrations", {})
        return calibrations.get(str(step), calibrations.get(_ANY_STEP, {}))

    def store_calibration(self, step: int, calibration: Record) -> None:
        """Records a step's calibration. The folder must be claimed."""
        record = self.read()
        record["calibrations"][str(step)] = calibration
        write_json(self._record, record)

    def _has_checkpoint(self) -> bool:
        return self.holds_a_run() and any(entry.name.isdecimal() for entry in self.checkpoints.glob("*"))

    def _pinned(self) -> dict[str, Any]:
        if not self._has_checkpoint():
            return {}
        record = self.read()
        return {key: value for key, value in flatten(record["config"]) if key in record.get("pinned", ())}

    def _require_same(self, stored: Mapping[str, Any], config: ConfigDict, free: Collection[str]) -> None:
        changed = changed_keys(stored, config, free)
        if not changed:
            return
        if "task" in changed:
            self._refuse(f"its task is {changed['task']}")
        phrases = differences(stored, config, free)
        if len(phrases) > 3:
            phrases[3:] = [f"{len(phrases) - 3} more differ"]
        flags = shlex.join(as_flag(key, value) for key, value in changed.items())
        self._refuse("; ".join(phrases), f", or go on with that run by adding {flags}")

    def _refuse(self, reason: str, ending: str = ".") -> NoReturn:
        raise UsageError(
            f"{self.path} holds a run of another config: {reason}. Choose another --workdir{ending}"
        )


def find_checkpoint(folder: Location) -> tuple[Workdir, int | None]:
    """Returns the run that a folder belongs to, and the step if it is `<run>/checkpoints/<step>` or in it."""
    if (run := Workdir(folder)).holds_a_run():
        return run, None
    # A checkpoint may be reached through a link, or a run's `checkpoints` may be a link to another disk.
    for path in [folder] if is_remote(folder) else [folder.absolute(), folder.resolve()]:
        for checkpoints in path, path.parent, path.parent.parent:
            if checkpoints.name != "checkpoints" or not (run := Workdir(checkpoints.parent)).holds_a_run():
                continue
            if checkpoints == path:
                return run, None
            if (step := path.relative_to(checkpoints).parts[0]).isdecimal():
                return run, int(step)
    if (folder / "_CHECKPOINT_METADATA").is_file():
        raise UsageError(
            f"{folder} is a checkpoint without its run's config.json. Keep it in <workdir>/checkpoints/, or "
            "export it to move it."
        )
    raise UsageError(f"{folder} is neither a workdir nor an exported model.")


def _lock(folder: Location) -> AbstractContextManager[object]:
    """Holds a folder in such a way that a killed run leaves nothing for the user to remove."""
    if is_remote(folder):
        return _lease(folder)
    try:
        return FileLock(folder / ".lock").acquire(blocking=False)  # the system drops it when a process dies
    except Timeout:
        raise _in_use(folder) from None


def _in_use(folder: Location) -> UsageError:
    return UsageError(f"Another run is using {folder}.")


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """Holds a bucket's folder by rewriting a file. If that stops for three beats, the run is dead."""
    file = folder / ".lease"
    ended = threading.Event()

    def read() -> bytes:
        with suppress(FileNotFoundError):
            return bytes(file.read_bytes())
        return b""

    def watch(seen: bytes, tenths: int) -> None:
        for _ in range(tenths):
            time.sleep(BEAT / 10)
            if read() != seen:
                raise _in_use(folder)

    def renew() -> None:
        while not ended.wait(BEAT):
            with suppress(Exception):  # the next beat may get through; a lasting fault stops the next save
                file.write_bytes(uuid.uuid4().bytes)

    if found := read():
        log.info("Watching for %.0f s whether another run is using %s.", 3 * BEAT, folder)
        watch(found, 30)
    mine = uuid.uuid4().bytes
    file.write_bytes(mine)
    watch(mine, 2)  # of two runs that start together, the later writer stays
    beating = threading.Thread(target=renew, daemon=True)
    beating.start()
    try:
        yield
    finally:
        ended.set()
        beating.join()
        file.unlink(missing_ok=True)
