"""What a check says of one file, and the report that `magjax-check` and both `detect` commands share."""

from collections.abc import Mapping
from typing import NamedTuple

from forensics_core.reports.per_file import Outcome, Result
from forensics_core.reports.ranking import THRESHOLD

TEMPLATE = "findings.html"
FAILED = "This check could not be run."  # how such a finding's note begins
_BORDERLINE = 0.05


class Finding(NamedTuple):
    fields: Result  # `flagged`, `score`, `note`, and what else results.json has of it
    shown: Result  # what only the report needs; if `notable`, the note leads its card though it is no flag

    @classmethod
    def scored(cls, score: float, if_flagged: str, if_not: str, **shown: object) -> "Finding":
        flagged = (score := round(score, 4)) > THRESHOLD
        close = " Its score is only just over the threshold." * (score < THRESHOLD + _BORDERLINE)
        return cls(
            {"flagged": flagged, "score": score, "note": if_flagged + close if flagged else if_not}, shown
        )

    @classmethod
    def unjudged(cls, note: str, **shown: object) -> "Finding":
        return cls({"flagged": None, "score": None, "note": note}, shown)

    @classmethod
    def failed(cls, why: object) -> "Finding":
        return cls.unjudged(f"{FAILED} {why}", failed=True)


def card(media: Result, findings: Mapping[str, Finding]) -> Result:
    return media | {"parts": {name: each.fields | each.shown for name, each in findings.items()}}


def page(outcome: Outcome, title: str, checks: Mapping[str, Result]) -> Result:
    """The template's values. `checks` has each one's `model`, and its `measured` figures or `calibration`."""
    for each in outcome.cards:
        parts = each["parts"].values()
        others = [part for name, part in each["parts"].items() if name != "provenance"]
        each["flags"] = [name for name, part in each["parts"].items() if part["flagged"]]
        each["judged"] = any(part["flagged"] is not None for part in others or parts)
        each["top"] = max((part["score"] for part in parts if part["score"] is not None), default=-1)
    # A file's own word that it is generated or altered outweighs any score.
    cards = sorted(outcome.cards, key=lambda c: ("provenance" not in c["flags"], not c["flags"], -c["top"]))
    return {"heading": title, "checks": checks, "cards": cards, "threshold": THRESHOLD}
