"""`--calibrate`: sets every check's threshold on the user's honest files, so that they share one rate.

Each check may flag its own part of the false alarms (Bonferroni), so their scores need no common scale. The
checks of provenance and comparison have no threshold, and are outside that rate.
"""

import logging
import tempfile
from collections.abc import Sequence

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.calibration import files_needed, ranks, require_enough, shift_at, shifted, tally
from forensics_core.checking import FAILED, CheckCommand
from forensics_core.command import Result
from forensics_core.metrics import THRESHOLD
from forensics_core.runner import run
from input_pipeline.media.files import ARCHIVE_SUFFIXES, archive_format, find_inputs

_ROUNDING = 5e-5  # A score in the results may lie this far under the true one.
log = logging.getLogger("magjax")


def calibrate_checks(command: CheckCommand, folders: Sequence[PathLike], false_alarms: float) -> Result:
    """Returns the calibration of each of a command's checks, with the figures of all. Raises `UsageError`."""
    names = list(command.active)
    files = find_inputs(folders, {*command.suffixes, *ARCHIVE_SUFFIXES}).files
    if not any(map(archive_format, files)):  # An archive's members are counted once they are scored.
        require_enough(len(files), false_alarms, len(names))
    log.info("Scoring the honest files, to calibrate on them.")
    with tempfile.TemporaryDirectory() as out:
        results = run(command, folders, out, resume=False)
    return share_false_alarms(_scores(results), names, false_alarms)


def _scores(results: Sequence[Result]) -> list[dict[str, float]]:
    """Returns the scores of each distinct file that was read, by check."""
    files = {result["sha256"]: result for result in results if not result["error"]}
    if left_out := len(results) - len(files):
        log.warning("Left out of the calibration, as damaged or as copies of another file: %d.", left_out)
    for result in files.values():
        for name, finding in result["findings"].items():
            if finding["note"].startswith(FAILED):
                raise UsageError(
                    f"The check {name} cannot be calibrated on {result['path']}. {finding['note']}"
                )
    return [
        {
            name: finding["score"]
            for name, finding in result["findings"].items()
            if finding["score"] is not None
        }
        for result in files.values()
    ]


def share_false_alarms(
    files: Sequence[dict[str, float]], names: Sequence[str], false_alarms: float
) -> Result:
    """Does `calibrate_checks` on each file's rounded scores, by the checks that judged it."""
    shifts = {}
    for name, rank in zip(names, ranks(len(files), false_alarms, len(names)), strict=True):
        judged = sum(name in file for file in files)
        if not judged:
            log.warning("The check %s could judge none of the honest files, so it stays as it is.", name)
            continue
        scores = [min(file[name] + _ROUNDING, 1) if file.get(name) else 0 for file in files]
        # A few judged files cannot justify a lower threshold, and `clones` finds no regions below its own.
        only_raise = judged < files_needed(false_alarms) or name == "clones"
        shifts[name] = shift_at(scores, rank, only_raise=only_raise)
    flags = [any(shifted(score, shifts[name]) > THRESHOLD for name, score in file.items()) for file in files]
    figures = tally(flags, false_alarms) | {"shared": True}
    return {name: figures | {"shift": shift} for name, shift in shifts.items()}
