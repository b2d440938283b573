"""Records which files a model was trained on, so that an evaluation can leave them out.

A workdir and an export hold `trained_on.json`, with two short digests for each file of the run's training
part: one of its content, and one of its data set and name if it has them. Neither shows a path, and neither
changes when a file is moved. If a model has no such record, the sources in its config are opened instead.
The held-out files on which a run calibrated itself are listed apart, as they bias only its false alarms.
"""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import Location, PathLike, location, write_json
from forensics_base.parallel import read_ahead
from forensics_base.progress import progress
from forensics_core.config import is_model_name
from forensics_core.exchange.hub import model_folder
from forensics_core.exchange.runtime import holds_onnx
from forensics_core.migrations import MODEL_MIGRATIONS, read_migrated, read_versioned
from forensics_core.workdir import Workdir, find_checkpoint
from input_pipeline.items import Item
from input_pipeline.media import VIDEO_SUFFIXES
from input_pipeline.sources import Source, configured_sources, open_for_training

FILE = "trained_on.json"
_VERSION = 1
_DIGITS = 16
_LISTS = "files", "calibration_files"
_VIDEO_SAMPLE = 2**16  # bytes
_MEDIA_BY_TASK = {"splices": "image", "mantra": "image", "lsc": "image", "video": "video"}


@dataclass(frozen=True)
class TrainedOn:
    """The files that a model was trained on. Those that it only validated on are not among them."""

    files: frozenset[tuple[str, str]] = frozenset()  # digests of content and name, or ""
    complete: bool = True  # False if some of them are not known
    calibration_files: frozenset[tuple[str, str]] = frozenset()  # held out, and used to set its threshold

    def includes(self, item: Item) -> bool:
        """Returns whether the item is one of the files, or an exact copy of one."""
        if not self.files:
            return False
        content, name = digests(item)
        if content:
            # A name counts only where contents cannot be compared, as another download may reuse it.
            return content in self._contents or ("", name) in self.files
        return name in self._names

    def __or__(self, other: "TrainedOn") -> "TrainedOn":
        calibration_files = self.calibration_files | other.calibration_files
        return TrainedOn(self.files | other.files, self.complete and other.complete, calibration_files)

    @cached_property
    def _contents(self) -> set[str]:
        return {content for content, _ in self.files}

    @cached_property
    def _names(self) -> set[str]:
        return {name for _, name in self.files if name}


def trained_on(model: object, data_dir: PathLike | None = None) -> TrainedOn:
    """Returns what a workdir, checkpoint, export or loaded model was trained on. Other methods have nothing.

    `data_dir` is searched for the data sets that an older model names.
    """
    given = getattr(model, "folder", model)
    if not isinstance(given, str | os.PathLike) or is_model_name(given) or not model_folder(given).is_dir():
        return TrainedOn()
    folder = model_folder(given)
    exported = (folder / "model.json").is_file()
    if not exported:
        folder = find_checkpoint(folder)[0].path
    if (folder / FILE).is_file():
        return _read(folder)
    if holds_onnx(folder):  # It is somebody else's network.
        return TrainedOn(complete=False)
    stored = read_migrated(folder / ("model.json" if exported else "config.json"), MODEL_MIGRATIONS)
    return _from_config(ConfigDict(stored["config"]), data_dir, has_paths=not exported)


def record(config: ConfigDict, folder: PathLike, examples: int) -> None:
    """Writes a run's record. A resumed run reads its files again only if its `examples` have changed."""
    workdir = Workdir(folder)
    earlier = TrainedOn()
    if (workdir.path / FILE).is_file() and any(workdir.checkpoints.glob("[0-9]*")):
        if read_versioned(workdir.path / FILE, _VERSION)["examples"] == examples:
            return
        earlier = _read(workdir.path)
    _write(workdir.path, earlier | _from_config(config), examples=examples)


def record_calibration(folder: PathLike, items: Sequence[Item]) -> None:
    """Adds to a run's record the files on which it calibrated itself."""
    folder = location(folder)
    added = TrainedOn(calibration_files=frozenset(map(digests, items)) - {("", "")})
    _write(folder, _read(folder) | added, examples=read_versioned(folder / FILE, _VERSION)["examples"])


def export(model: PathLike | None, out: PathLike) -> None:
    """Gives the export in `out` the record of the model that it was made from."""
    _write(location(out), trained_on(model))


def _read(folder: Location) -> TrainedOn:
    stored = read_versioned(folder / FILE, _VERSION)
    files, calibration_files = (
        frozenset(tuple(line.split(":")) for line in stored.get(key, ())) for key in _LISTS
    )
    return TrainedOn(files, stored["complete"], calibration_files)


def _write(folder: Location, found: TrainedOn, **more: int) -> None:
    lists = {key: sorted(map(":".join, getattr(found, key))) for key in _LISTS}
    write_json(folder / FILE, {"version": _VERSION, "complete": found.complete, **more, **lists})


def _from_config(config: ConfigDict, data_dir: PathLike | None = None, has_paths: bool = True) -> TrainedOn:
    """Opens a config's sources again. An export's config has only the last part of each path."""
    task = config.get("task")
    data = config.get("data", ConfigDict())
    found = TrainedOn()
    for earlier in map(data.get, ("start", "frozen_encoder", "teacher")):
        if earlier and not is_model_name(earlier):
            at_hand = has_paths and model_folder(earlier).is_dir()
            found |= trained_on(earlier, data_dir) if at_hand else TrainedOn(complete=False)
    if task == "quality":
        return found | (_of_generated_faces(data) if has_paths else TrainedOn(complete=False))
    if task not in _MEDIA_BY_TASK:
        return found
    try:
        sources = configured_sources(data, _MEDIA_BY_TASK[task]).training
    except UsageError:  # The plug-in of one of its data sets is not loaded.
        return replace(found, complete=False)
    for source in sources:
        found |= _of_source(source, data.validation_share, data_dir, has_paths)
    return found


def _of_source(source: Source, share: float, data_dir: PathLike | None, has_paths: bool) -> TrainedOn:
    source = replace(source, cropped=True)  # Listing a folder's videos needs no face finder.
    attempts = [source] if has_paths or source.kind == "samples" else []
    # If the download is gone, a prepared copy serves. It cannot if an export's list files chose the splits.
    if source.kind == "dataset" and (has_paths or not source.train_list):
        attempts += [replace(source, path=None)] if has_paths else []
        attempts.append(replace(source, path=None, data_dir=data_dir))
    for attempt in attempts:
        with suppress(UsageError):
            with silenced():
                items = open_for_training(attempt, share)[0].items
            return _of_items(items)
    return TrainedOn(complete=False)


def _of_generated_faces(data: ConfigDict) -> TrainedOn:
    from input_pipeline.faces import generated

    found = _of_source(Source("real", data.real), 0, None, has_paths=True)
    if not data.source:
        return found
    try:
        with silenced():
            samples = generated.split(generated.open_tree(data.source))["train"].samples
    except UsageError:
        return replace(found, complete=False)
    names = [sample.name for sample in samples if sample.generator != data.left_out]
    return found | _of_items([Item(Path(data.source, name)) for name in names])


def _of_items(items: Sequence[Item]) -> TrainedOn:
    with closing(read_ahead(digests, items)) as futures:
        files = {future.result() for future in progress(futures, len(items), "Listing the training files")}
    return TrainedOn(frozenset(files - {("", "")}))


def digests(item: Item) -> tuple[str, str]:
    """Returns the digests of an item's content and of its set and name. Either is empty if there is none."""
    name = _digest(os.fsencode(f"{item.dataset}/{item.name}")) if item.dataset else ""
    try:
        with item.path.open("rb") as file:
            # A photo is read whole, as an uncompressed forgery shares most bytes with its original.
            if item.path.suffix.lower() not in VIDEO_SUFFIXES:
                return _digest(file.read()), name
            # Videos are too large for that. Their size and three samples tell compressed streams apart.
            size = item.path.stat().st_size
            content = str(size).encode()
            for start in 0, size // 2, max(size - _VIDEO_SAMPLE, 0):
                file.seek(start)
                content += file.read(_VIDEO_SAMPLE)
            return _digest(content), name
    except OSError:
        return "", name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


@contextmanager
def silenced() -> Iterator[None]:
    """Keeps a source from repeating the warnings that it gave when the run opened it."""
    log = logging.getLogger("magjax")
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False
