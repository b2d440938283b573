"""`magjax-check`, on the per-file runner."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from forensics_base.errors import BadFile, UsageError, cause, is_full_disk
from forensics_base.locations import PathLike
from forensics_core.reports import findings
from forensics_core.reports.findings import Finding
from forensics_core.reports.media import Clip, Still, open_media
from forensics_core.reports.outputs import log
from forensics_core.reports.per_file import ATTACHMENTS, Command, Job, Outcome, Result
from forensics_core.versioned import read_versioned
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.video import SUFFIXES
from magjax.detection.interface import METHODS
from magjax_check.checks import Claimed, Faces, Generated, Located, OneCheck

CHECKS = ("splice", "clones", "generated", "faces", "provenance")
MEASURED = Path(__file__).parent / "shipped/measured.json"
_LARGEST_HASHED = 2**28  # bytes of a file that is refused, which must be at once


@dataclass
class Check(Command):
    name, template, suffixes = "magjax-check", findings.TEMPLATE, SUFFIXES

    checks: str
    trust: PathLike | None
    face_model: PathLike | None
    generated_model: PathLike | None

    @classmethod
    def of(
        cls,
        checks: str | Iterable[str] | None,
        trust: PathLike | None,
        face_model: PathLike | None,
        generated_model: PathLike | None,
    ) -> Self:
        given = CHECKS if checks is None else checks.split(",") if isinstance(checks, str) else checks
        names, known = {name.strip() for name in given}, list(dict.fromkeys([*CHECKS, *METHODS]))
        if wrong := sorted(names - set(known)) or [""] * (not names):
            raise UsageError(f"There is no check {wrong[0]!r}. Choose from {', '.join(known)}.")
        for flag, value, name in (
            ("trust", trust, "provenance"),
            ("generated_model", generated_model, "generated"),
        ):
            if value and name not in names:
                raise UsageError(f"--{flag} is for the check {name}, which --checks leaves out.")
        return cls(
            None, ",".join(name for name in known if name in names), trust, face_model, generated_model
        )

    def __post_init__(self) -> None:
        special: dict[str, Callable[[], OneCheck]] = {
            "generated": functools.partial(Generated, self.generated_model),
            "faces": functools.partial(Faces, self.face_model),
            "provenance": functools.partial(Claimed, self.trust),
        }
        self._checks: dict[str, OneCheck] = {
            name: special[name]() if name in special else Located(name) for name in self.checks.split(",")
        }
        self._faults: dict[str, str | None] = {}  # of those whose loading has been tried

    def fingerprint(self) -> str:
        return ",".join(check.fingerprint for check in self._checks.values())

    def subfolders(self) -> dict[str, list[str]]:
        maps = [f".{name}.png" for name, check in self._checks.items() if isinstance(check, Located)]
        return {"maps": maps, ATTACHMENTS: []}

    def blank(self) -> Result:
        return {"sha256": None, "findings": {}}

    def load(self) -> None:
        """A folder of videos should not wait for the photos' models, so each loads at its first use."""

    def prepare(self, name: str) -> str | None:
        """Loads a check, once. Returns why it cannot be run."""
        if name not in self._faults:
            try:
                self._checks[name].load()
                self._faults[name] = None
            except UsageError as error:
                log.warning("The check %s cannot be run, and the others go on. %s", name, error)
                self._faults[name] = str(error)
        return self._faults[name]

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        faces = self._checks.get("faces")
        rate = faces.rate if isinstance(faces, Faces) and not self.prepare("faces") else RATE
        try:
            with open_media(job, rate) as media:
                found = {
                    name: self._run(name, media, job)
                    for name, check in self._checks.items()
                    if media.photo or check.takes_videos
                }
                shown = media.shown()
        except BadFile as error:
            small = os.path.isfile(job.path) and os.path.getsize(job.path) <= _LARGEST_HASHED
            readable = small and os.access(job.path, os.R_OK)
            return self.blank() | {"error": str(error), "sha256": job.sha256 if readable else None}, None
        fields = {name: finding.fields for name, finding in found.items()}
        return {"error": media.fault, "sha256": job.sha256, "findings": fields}, findings.card(shown, found)

    def worth_retrying(self, found: Result) -> bool:
        return is_incomplete(found)

    def _run(self, name: str, media: Still | Clip, job: Job) -> Finding:
        check, why = self._checks[name], self.prepare(name)
        if not why:
            try:
                return check(media, job)
            except Exception as error:
                if is_full_disk(error):
                    raise
                why = str(error) if isinstance(error, BadFile) else f"{cause(error)}."
                log.warning("%s: the check %s failed. %s", job.path, name, why)
        failed = Finding.failed(why)
        if isinstance(check, Located):
            failed.fields["map"] = None
        elif isinstance(check, Claimed):
            failed.fields.update(credentials=None, trusted=None, says_generated=None)
        return failed

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        used = {name for card in outcome.cards for name in card["parts"]}
        abouts = {
            name: {"fault": fault} if (fault := self.prepare(name)) else check.about()
            for name, check in self._checks.items()
            if name in used
        }
        measured = read_versioned(MEASURED, 1) if self.checks == ",".join(CHECKS) else None
        return findings.page(outcome, "What do we know about these files?", abouts) | {"together": measured}


def is_incomplete(result: Result) -> bool:
    """Whether the file, or a check on it, failed."""
    notes = (finding["note"] for finding in result["findings"].values())
    return bool(result["error"]) or any(note.startswith(findings.FAILED) for note in notes)
