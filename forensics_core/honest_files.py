"""Calibrates a model on honest files: those in the user's folders, or those that its run held out."""

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core import trained_on
from forensics_core.calibration import (
    Record,
    files_needed,
    gives_flags,
    how_to_get_flags,
    log_odds,
    ranks,
    require_enough,
)
from forensics_core.defaults import PROGRAMS
from forensics_core.metrics import THRESHOLD
from forensics_core.models import SavedModel
from input_pipeline.items import Item, ItemSet
from input_pipeline.sources import (
    Source,
    configured_sources,
    open_for_training,
    open_for_validation,
    open_source,
)

_MOST_HELD_OUT = 200  # A run is calibrated on no more files, unless its rate needs them.
_PROBES = 6  # This many honest files, and as many forged ones, show whether training has moved the scores.
# These are mean changes of log-odds. The largest would not do, as a score near 0 has unsteady log-odds.
_UNMOVED, _BARELY_MOVED = 0.002, 0.2
_LARGEST_CHANGE = 0.05  # If any one score changes by more, the scores count as moved.
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Calibrator:
    """How one kind of detector is calibrated."""

    media: str  # "image" or "video"
    scores: Callable[[SavedModel, ItemSet], Iterable[float]]  # It passes over what it cannot judge.
    fit: Callable[[SavedModel, ItemSet, float], Record]  # It takes honest files and a rate of false alarms.

    def _held_out(self, saved: SavedModel, false_alarms: float) -> ItemSet:
        """Returns the held-out honest files that a run is calibrated on. Raises `UsageError`."""
        if saved.onnx:
            raise UsageError("An ONNX model has no held-out files.")
        named, held, _ = self._files(saved)
        needed = files_needed(false_alarms)
        files = named if sum(not item.forged for item in named.items) >= needed else _joined([named, held])
        unseen = _unseen([item for item in files.items if not item.forged], saved)
        honest = files.subset(itertools.islice(unseen, max(_MOST_HELD_OUT, needed)))
        require_enough(len(honest.items), false_alarms, kind="held-out honest files")
        log.info("Calibrating on %d held-out honest files.", len(honest.items))
        return honest

    def for_export(self, saved: SavedModel, source: Source, false_alarms: float) -> Record:
        """Does what `export --calibrate` asks for. With no folder, the run's held-out files serve."""
        if source.path:
            files = open_source(source)
            unseen = list(_unseen(files.items, saved))
            if left_out := len(files.items) - len(unseen):
                message = "Left out as copies of another file, or as files that the model trained on: %d."
                log.warning(message, left_out)
            return self.fit(saved, files.subset(unseen), false_alarms)
        try:
            return self.fit(saved, self._held_out(saved, false_alarms), false_alarms)
        except UsageError as error:
            advice = "Name a folder of honest files: --calibrate HONEST_DIR"
            if not gives_flags(saved.calibration) or saved.calibration.get("false_alarms", 1) > false_alarms:
                raise UsageError(f"{error} {advice}") from error
            log.warning("%s The model keeps the calibration that it has. %s", error, advice)
            return saved.calibration

    def at_the_end(self, saved: SavedModel, start: SavedModel | None) -> Record:
        """Returns a finished run's calibration. With a `start`, `saved` holds that model's, as outdated."""
        moved = self._movement(saved, start) if start else math.inf
        inherited = start.calibration | {"inherited": True} if start and start.calibration else {}
        if moved <= _UNMOVED:
            log.info("No score has changed, so the model is calibrated as the one that it started from.")
            if not gives_flags(inherited):
                log.warning("%s", how_to_get_flags(PROGRAMS[saved.config["task"]]))
            return inherited
        still_fits = moved <= _BARELY_MOVED and gives_flags(inherited)
        problem = "false_alarms is 0."
        if false_alarms := saved.config["false_alarms"]:
            try:
                honest = self._held_out(saved, false_alarms)
                if still_fits and self._keeps_to(replace(saved, calibration=inherited), honest, false_alarms):
                    log.info("The scores have barely moved and keep to the rate, so the calibration stays.")
                    return inherited
                calibration = self.fit(saved, honest, false_alarms)
            except UsageError as error:
                problem = str(error)
            else:
                assert saved.folder
                trained_on.record_calibration(saved.folder, honest.items)
                return calibration
        if still_fits:
            log.warning("%s The scores have barely moved, so the start model's calibration stays.", problem)
            return inherited
        log.warning("%s %s", problem, how_to_get_flags(PROGRAMS[saved.config["task"]]))
        return saved.calibration

    def _keeps_to(self, saved: SavedModel, honest: ItemSet, false_alarms: float) -> bool:
        """Says whether the model flags no more of the files than a threshold that is set on them would."""
        scores = list(self.scores(saved, honest))
        return sum(score > THRESHOLD for score in scores) < ranks(len(scores), false_alarms)[0]

    def _movement(self, saved: SavedModel, start: SavedModel) -> float:
        """Returns the mean change of a few files' log-odds, or infinity if any is large or not known."""
        changes = []
        with suppress(UsageError):
            files = _joined(self._files(saved))
            sides = ([item for item in files.items if item.forged == side] for side in (False, True))
            probes = files.subset(item for side in sides for item in side[:_PROBES])
            with trained_on.silenced():
                for before, after in zip(
                    self.scores(start, probes), self.scores(saved, probes), strict=False
                ):
                    if abs(after - before) > _LARGEST_CHANGE:
                        return math.inf
                    changes.append(abs(log_odds(after) - log_odds(before)))
        return float(np.mean(changes)) if changes else math.inf

    def _files(self, saved: SavedModel) -> list[ItemSet]:
        """Returns the files of a run's `data.validation`, its held-out ones, and its training ones."""
        data = ConfigDict(saved.config.get("data", {}))
        sources = configured_sources(data, self.media)
        with trained_on.silenced():
            parts = [open_for_training(source, data.validation_share) for source in sources.training]
            named = [open_for_validation(sources.validation)] if sources.validation else []
        return [_joined(named), _joined(held for _, held in parts), _joined(kept for kept, _ in parts)]


def _joined(sets: Iterable[ItemSet]) -> ItemSet:
    """Returns the items of several sets, in a fixed random order."""
    readers = {item: files.read for files in sets for item in files.usable}
    items = list(readers)
    order = np.random.default_rng(0).permutation(len(items))
    shuffled = [items[index] for index in order]
    if len(set(map(id, readers.values()))) == 1:
        return ItemSet(shuffled, readers[items[0]])
    return ItemSet(shuffled, lambda item: readers[item](item))


def _unseen(items: Sequence[Item], saved: SavedModel) -> Iterator[Item]:
    """Yields the items that are neither among the model's training files nor copies of an earlier item."""
    trained, seen = trained_on.trained_on(saved), set()
    for item in items:
        content = trained_on.digests(item)[0] or item
        if content not in seen and not trained.includes(item):
            seen.add(content)
            yield item
