"""Sets a detector's threshold on honest files, so that a stated share of such files is flagged.

The threshold is the k-th highest score of n honest files. A further file of the same kind is as likely to
take any place among them, so it passes that score with a chance of at most k/(n+1), whatever the detector.

A calibration is a dict that is stored with its model. It may have these keys, beside the model's own:

| key | meaning |
| --- | --- |
| `shift` | is taken off a score's log-odds, last of all, which moves the threshold to 0.5 |
| `false_alarms` | the share of honest files that may be flagged |
| `honest`, `flagged`, `interval` | how many files set it, how many it flags, and that rate's interval |
| `shared` | those figures are of several checks together, as `magjax-check --calibrate` sets them |
| `inherited` | it was set for the model that this one was fine-tuned from |
| `outdated` | training has moved the scores since, so it still scales them, and gives no flags |
"""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_core.metrics import THRESHOLD

NO_FLAG = "The model is not calibrated, so it gives a score and no flag."
Record = dict[str, Any]
_SET_ON_FILES = ("shift", "false_alarms", "honest", "flagged", "interval", "inherited", "outdated", "photos")
_EDGE = 1e-12  # A score of 0 or 1 is taken to be this far inside, so that its log-odds are finite.
_MARGIN = 1e-4  # This is in log-odds. It keeps rounding from flagging the file that sets the threshold.
log = logging.getLogger("magjax")


def gives_flags(calibration: Mapping[str, Any]) -> bool:
    """Says whether a trained model with this calibration has a threshold that means anything."""
    return bool(calibration) and not calibration.get("outdated")


def how_to_get_flags(program: str) -> str:
    """Returns the message for a model that is not calibrated."""
    return (
        "The model is not calibrated, so it gives scores and no flags. To get flags, run: "
        f"{program} export --model=MODEL --out=DIR --calibrate HONEST_DIR"
    )


def describe(calibration: Mapping[str, Any], flags: bool, program: str) -> Record:
    """Returns what a report says of a check's threshold."""
    if flags:
        return {"flags": True, "calibration": dict(calibration)}
    return {"flags": False, "calibration": {}, "caveat": how_to_get_flags(program)}


def log_odds(score: Any) -> Any:
    """Returns the finite log-odds of a score, or of an array of them."""
    score = np.clip(np.asarray(score, float), _EDGE, 1 - _EDGE)
    return np.log(score) - np.log1p(-score)


def shifted(score: float, shift: float) -> float:
    """Returns a score with `shift` taken off its log-odds."""
    return float(np.exp(-np.logaddexp(0, shift - log_odds(score)))) if shift else score


def without_threshold(calibration: Mapping[str, Any]) -> Record:
    """Returns a calibration without the keys that were set on honest files."""
    return {key: value for key, value in calibration.items() if key not in _SET_ON_FILES}


def files_needed(false_alarms: float, checks: int = 1) -> int:
    """Returns the fewest honest files with which so many checks can share a rate of false alarms."""
    return math.ceil(round(checks / false_alarms, 6)) - 1


def require_enough(count: int, false_alarms: float, checks: int = 1, kind: str = "honest files") -> None:
    """Raises `UsageError`, with the number that is needed, if `count` files are too few."""
    if count < (needed := files_needed(false_alarms, checks)):
        shared = f", shared by {checks} checks" if checks > 1 else ""
        raise UsageError(
            f"Calibration needs at least {needed} {kind} for {100 * false_alarms:g}% false alarms{shared}, "
            f"and has {count}."
        )


def ranks(count: int, false_alarms: float, checks: int = 1) -> list[int]:
    """Returns the rank k of each check's threshold. Their sum is at most `false_alarms` × (`count` + 1)."""
    require_enough(count, false_alarms, checks)
    total = math.floor(round(false_alarms * (count + 1), 6))
    return [len(part) for part in np.array_split(range(total), checks)]


def shift_at(scores: Sequence[float], rank: int, only_raise: bool = False) -> float:
    """Returns the shift that puts the threshold just above the `rank`-th highest of the scores.

    If that score is 0, the detector has seen nothing in nearly all files, and its own threshold stays.
    """
    score = sorted(scores)[-rank]
    if score > 1 - _EDGE:
        log.warning("Honest files reach the highest score that there is, so no file can be flagged.")
    shift = float(log_odds(score)) + _MARGIN if score else 0.0
    return max(shift, 0.0) if only_raise else shift


def fit_threshold(scores: Sequence[float], false_alarms: float, only_raise: bool = False) -> Record:
    """Returns the calibration of one detector, from its honest files' scores. Raises `UsageError`."""
    shift = shift_at(scores, ranks(len(scores), false_alarms)[0], only_raise)
    return {"shift": shift} | tally([shifted(score, shift) > THRESHOLD for score in scores], false_alarms)


def tally(flags: Sequence[bool], false_alarms: float) -> Record:
    """Returns and logs what a report quotes of the honest files, given whether each one is flagged."""
    from forensics_core.intervals import rate_interval  # SciPy is slow to import.

    count, flagged = len(flags), int(sum(flags))
    interval = rate_interval(flagged / count, count) or [0.0, 1.0]
    log.info(
        "Calibrated for %g%% false alarms: %d of %d honest files are flagged (95%% interval %.1f–%.1f%%).",
        *(100 * false_alarms, flagged, count, 100 * interval[0], 100 * interval[1]),
    )
    return {"false_alarms": false_alarms, "honest": count, "flagged": flagged, "interval": interval}
