"""The check path with every check, and the fetching of their models."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from forensics_base.downloads import download_folder
from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_core.checking import FAILED, Check, CheckCommand, Finding, ProvenanceCheck
from forensics_core.cli import FALSE_ALARMS, honest_folders
from forensics_core.command import Job, Outcome, Result
from forensics_core.migrations import read_versioned
from forensics_core.models import SHIPPED, SHIPPED_BASE, or_default
from forensics_core.reports.media import Media
from input_pipeline.faces.finder import CASCADE, load_finder
from input_pipeline.media.files import listed
from input_pipeline.media.video import SUFFIXES
from magjax.checks import RegionCheck
from magjax.methods import METHODS
from magjax_check.calibration import calibrate_checks
from magjax_check.generated import GeneratedCheck
from magjax_check.own_models import is_model, model_check, require_usable
from qnetjax.checks import FaceCheck

if TYPE_CHECKING:  # a command without --against does not wait for Faiss
    from magjax_check.comparison.archive import Archive

CHECKS = ("splice", "clones", "generated", "faces", "provenance")
MEASURED = {  # of all checks together, by the models' name
    SHIPPED: Path(__file__).parent / "shipped/measured.json",
    SHIPPED_BASE: Path(__file__).parent / "shipped/base_measured.json",
}
_LARGEST_HASHED = 2**28  # bytes of a file that is refused, which must be at once


@dataclass
class CheckAll(CheckCommand):
    """`magjax-check`. Its `model` names the shipped detectors that it runs, of splices and of faces."""

    name = "magjax-check"
    heading = "What do we know about these files?"
    suffixes = SUFFIXES

    checks: str
    trust: list[PathLike]
    face_model: PathLike | None
    generated_model: PathLike | None
    against: list[PathLike] | None = None
    calibrations: Result = field(default_factory=dict)  # by check, from `--calibrate`

    @classmethod
    def from_flags(
        cls,
        checks: str | Iterable[str] | None,
        trust: PathLike | Iterable[PathLike] | None,
        face_model: PathLike | None,
        generated_model: PathLike | None,
        *,
        against: PathLike | Iterable[PathLike] | None = None,
        calibrate: PathLike | Iterable[PathLike] | None = None,
        false_alarms: float = FALSE_ALARMS,
        thorough: bool = False,
    ) -> Self:
        """Takes the flags as the user gave them. Raises `UsageError`."""
        if isinstance(checks, str):
            checks = checks.split(",")
        given = CHECKS if checks is None else [os.fspath(name).strip() for name in checks]
        names = set(given)
        archives = None if against is None else listed(against) or None
        if archives:
            names.add("comparison")
        elif "comparison" in names:
            raise UsageError("The check comparison needs --against, with the files to compare with.")
        known = list(dict.fromkeys([*CHECKS, "comparison", *METHODS]))
        for model in (name for name in dict.fromkeys(given) if name not in known and is_model(name)):
            require_usable(model, known)
            known.append(model)
        if not names or not names <= set(known):
            wrong = min(names - set(known), default="")
            raise UsageError(
                f"There is no check {wrong!r}. Choose from {', '.join(known)}, or a model's folder."
            )
        if trust and "provenance" not in names:
            raise UsageError("--trust is for the check provenance, which --checks leaves out.")
        if generated_model and "generated" not in names:
            raise UsageError("--generated_model is for the check generated, which --checks leaves out.")
        if "faces" in names and face_model and os.fspath(face_model) != CASCADE:
            load_finder(face_model)  # a wrong file is a wrong call, and no failed check
        ordered = ",".join(name for name in known if name in names)
        shipped = SHIPPED_BASE if thorough else or_default(None)
        command = cls(shipped, ordered, listed(trust or ()), face_model, generated_model, archives)
        if not (honest := honest_folders(calibrate, false_alarms)):
            return command
        chosen = zip(ordered.split(","), command.active.values(), strict=True)
        scored = [name for name, check in chosen if getattr(check, "has_threshold", False)]
        if not scored:
            raise UsageError("--calibrate sets thresholds, and none of these checks has one.")
        scoring = _ScoreOnly(shipped, ",".join(scored), [], face_model, generated_model)
        return replace(command, calibrations=calibrate_checks(scoring, honest, false_alarms))

    @functools.cached_property
    def archives(self) -> list["Archive"]:
        """The files and folders of `--against`."""
        if not self.against:
            return []
        from magjax_check.comparison.archive import Archive

        return Archive.in_cache(self.against)

    def make_checks(self) -> list[Check]:
        checks: list[Any] = [self._make_check(name) for name in self.checks.split(",")]
        for check in checks:
            check.shared = self.calibrations.get(check.name, {})
        return checks

    def _make_check(self, name: str) -> Check:
        match name:
            case "generated":
                return GeneratedCheck(self.generated_model)
            case "faces":
                return FaceCheck(self.model, self.face_model)
            case "provenance":
                return ProvenanceCheck(self.trust)
            case "comparison":
                from magjax_check.comparison import ComparisonCheck

                return ComparisonCheck(self.archives)
        if name != "splice" and name not in METHODS:
            return model_check(name, self.face_model)
        return RegionCheck(name, self.model if name == "splice" else name, f".{name}.png")

    def load(self) -> None:
        """Brings the archives' indexes up to date, since `--resume` must know whether they have changed."""
        super().load()
        for archive in self.archives:
            archive.refresh()

    def side_state(self) -> list[str]:
        return [*super().side_state(), *(archive.state for archive in self.archives)]

    def blank(self) -> Result:
        return {"sha256": None, "findings": {}}

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        try:
            return super().examine(job)
        except BadFile as error:
            small = os.path.isfile(job.path) and os.path.getsize(job.path) <= _LARGEST_HASHED
            readable = small and os.access(job.path, os.R_OK)
            return self.blank() | {"error": str(error), "sha256": job.sha256 if readable else None}, None

    def result(self, findings: dict[str, Finding], job: Job) -> Result:
        return {"sha256": job.sha256, "findings": {name: each.result() for name, each in findings.items()}}

    def worth_retrying(self, found: Result) -> bool:
        return is_incomplete(found)

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        together = read_versioned(MEASURED[self.model], 1) if tuple(self.active) == CHECKS else None
        left_out = [name for name in CHECKS if name not in self.active and name != "generated"]
        return super().finish(outcome, draft) | {"together": together, "left_out": left_out}

    def download(self) -> int:
        """Fetches and loads each check's model. Returns the exit status, which is 1 if one cannot be had."""
        ready, failed = [], []
        for name, check in self.active.items():
            if self.prepare(name) or (isinstance(check, FaceCheck) and check.fell_back):
                failed.append(name)
            elif name != "generated" or self.generated_model:
                ready.append(name)
        print(f"Ready to work offline: {', '.join(ready) or 'no check'}.")
        if failed:
            print(f"Not ready: {', '.join(failed)}. The lines above say what to do.")
        print(f"Downloads are kept in {download_folder()}")
        print("For a machine with no network, copy that folder there, and set HF_HUB_CACHE to the copy.")
        return 1 if failed else 0


class _ScoreOnly(CheckAll):
    """Scores the honest files of `--calibrate`, and makes neither a report nor copies of them."""

    template = None

    def show(self, media: Media) -> Result:
        return {}

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        return {}


def is_incomplete(result: Result) -> bool:
    """Returns whether the file, or a check on it, failed."""
    notes = (finding["note"] for finding in result["findings"].values())
    return bool(result["error"]) or any(note.startswith(FAILED) for note in notes)
