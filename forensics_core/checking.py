"""The one check path: photos and videos in, findings and a report out.

`magjax-check` is a `CheckCommand` with every check. `magjax detect` and `qnetjax detect` are each a
`DetectCommand`, which has one check and shows a file's provenance beside it. Checks live beside their models.
"""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from forensics_base.errors import BadFile, UsageError, cause, is_full_disk
from forensics_base.locations import PathLike
from forensics_core.command import ATTACHMENTS, Command, Job, Outcome, Result
from forensics_core.metrics import THRESHOLD
from forensics_core.provenance import ProvenanceReader
from forensics_core.reports.media import Media, open_media
from forensics_core.reports.out_folder import digest, log
from input_pipeline.media.files import sidecar_of

FAILED = "This check could not be run."  # how such a finding's note begins
_BORDERLINE = 0.05


@dataclass
class Finding:
    """What one check says of one file."""

    note: str
    flagged: bool | None = None  # None if nothing could be judged
    score: float | None = None
    caveat: str = ""  # a sentence that follows the note, but stays out of the file's headline
    fields: Result = field(default_factory=dict)  # its further fields in the results of `magjax-check`
    details: Result = field(default_factory=dict)  # the file's result, if a `detect` command runs the check
    shown: Result = field(default_factory=dict)  # what only the report needs

    @classmethod
    def from_score(cls, score: float, if_flagged: str, if_not: str) -> "Finding":
        """Flags a score over the threshold, and takes the note that fits."""
        score = round(score, 4)
        if score <= THRESHOLD:
            return cls(if_not, False, score)
        if score < THRESHOLD + _BORDERLINE:
            if_flagged += " Its score is only just over the threshold."
        return cls(if_flagged, True, score)

    def result(self) -> Result:
        """Returns the finding as `magjax-check` writes it to results.json."""
        note = f"{self.note} {self.caveat}".rstrip()
        return {"flagged": self.flagged, "score": self.score, "note": note} | self.fields


class Check:
    """One question about a file. Making a check raises `UsageError` if one of its flags is wrong."""

    name: str
    takes_videos = False
    frame_rate = 5  # how many frames of a video it needs each second, once it is loaded
    fingerprint = ""  # it changes when the model does
    map_ending: str | None = None  # of the picture that it writes to `maps/` for each photo
    field_names: Collection[str] = ()  # of a finding's `fields`, which are null if the check fails

    def load(self) -> None:
        """Loads the model. Raises `UsageError` if it cannot be had."""

    def __call__(self, media: Media, job: Job) -> Finding:
        """Judges one decoded file."""
        raise NotImplementedError

    def about(self) -> Result:
        """Returns what the report says of the loaded check: its `model`, and its `measured` error rates."""
        raise NotImplementedError


class ProvenanceCheck(Check):
    """Reads a file's Content Credentials and metadata. `trust` names lists of trusted authorities."""

    name = "provenance"
    takes_videos = True
    field_names = ("credentials", "trusted", "says_generated", "chain_broken")

    def __init__(self, trust: Sequence[PathLike] = ()) -> None:
        self._reader = functools.cache(functools.partial(ProvenanceReader, trust))  # by `private_details`
        self._reader(False)  # now, so that a wrong list is a wrong call
        self._lists = [(Path(file).name, digest(file)) for file in trust]
        self.fingerprint = ",".join(content for _, content in self._lists)

    def __call__(self, media: Media, job: Job) -> Finding:
        found = self._reader(job.with_originals).read(job.path, media.photo)
        shown = {key: getattr(found, key) for key in ("remark", "steps", "claims", "encoding", "withheld")}
        shown["thumbnail"] = None if found.thumbnail is None else job.keep(found.thumbnail)
        return Finding(found.note, found.flagged, fields=found.fields(), shown=shown)

    def about(self) -> Result:
        return {"trust": self._lists}


@dataclass
class CheckCommand(Command):
    """Decodes each file once, and runs every check that applies. A check that fails costs no other."""

    template: ClassVar[str | None] = "findings.html"
    unpacks = True
    heading: ClassVar[str]

    def __post_init__(self) -> None:
        self.active = {check.name: check for check in self.make_checks()}
        self._faults: dict[str, str | None] = {}  # of the checks whose loading has been tried

    def make_checks(self) -> list[Check]:
        """Returns the checks that the flags ask for, not yet loaded."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        return ",".join(check.fingerprint for check in self.active.values())

    def subfolders(self) -> dict[str, list[str]]:
        endings = [check.map_ending for check in self.active.values() if check.map_ending]
        return {"maps": endings, ATTACHMENTS: []}

    def side_files(self, path: str) -> list[Path]:
        sidecar = sidecar_of(path)
        return [sidecar] if sidecar and "provenance" in self.active else []

    def load(self) -> None:
        """Loads nothing, since a folder of videos should not wait for the photos' models."""

    def load_the_rest(self) -> None:
        for name in self.active:
            self.prepare(name)

    def prepare(self, name: str) -> str | None:
        """Loads a check at its first use. Returns why it cannot be run, if so."""
        if name not in self._faults:
            try:
                self.active[name].load()
                self._faults[name] = None
            except UsageError as error:
                log.warning("The check %s cannot be run, and the others go on. %s", name, error)
                self._faults[name] = str(error)
        return self._faults[name]

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        for_videos = [check for check in self.active.values() if check.takes_videos]
        rates = [check.frame_rate for check in for_videos if not self.prepare(check.name)]
        frame_rate = max(rates, default=Check.frame_rate) if ".mp4" in self.suffixes else None
        with open_media(job, frame_rate) as media:
            checks = self.active.values() if media.photo else for_videos
            findings = {check.name: self.run_check(check, media, job) for check in checks}
            card: Result = {}
            if job.scores_only:
                for _ in media:  # Only its end shows whether a video is whole.
                    pass
            else:
                card = self.show(media)
        card["parts"] = {
            name: finding.result() | finding.shown | {"headline": finding.note}
            for name, finding in findings.items()
        }
        return {"error": media.fault} | self.result(findings, job), card

    def show(self, media: Media) -> Result:
        """Puts the file itself in the report, and returns what its card needs for that."""
        return media.card()

    def run_check(self, check: Check, media: Media, job: Job) -> Finding:
        """Returns the check's finding, or one that says why there is none."""
        why = self.prepare(check.name)
        if not why:
            try:
                return check(media, job)
            except Exception as error:
                if is_full_disk(error):
                    raise
                why = str(error) if isinstance(error, BadFile) else f"{cause(error)}."
                log.warning("%s: the check %s failed. %s", job.name, check.name, job.named(why))
        return Finding(f"{FAILED} {why}", fields=dict.fromkeys(check.field_names), shown={"failed": True})

    def result(self, findings: dict[str, Finding], job: Job) -> Result:
        """Returns a file's fields in results.json."""
        raise NotImplementedError

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        used = {name for card in outcome.cards for name in card["parts"]}
        checks = {
            name: {"fault": fault} if (fault := self.prepare(name)) else check.about()
            for name, check in self.active.items()
            if name in used
        }
        # A file's own word that it is generated or altered outweighs any score.
        cards = sorted(
            map(_with_verdict, outcome.cards),
            key=lambda card: ("provenance" not in card["flags"], not card["flags"], -card["top_score"]),
        )
        about = {"command": self.name, "heading": self.heading, "threshold": THRESHOLD}
        return about | {"checks": checks, "cards": cards}


def _with_verdict(card: Result) -> Result:
    """Adds which checks flag the file, whether its content could be judged, and its highest score."""
    parts = card["parts"]
    of_content = [part for name, part in parts.items() if name != "provenance"]
    return card | {
        "flags": [name for name, part in parts.items() if part["flagged"]],
        "judged": any(part["flagged"] is not None for part in of_content or parts.values()),
        "top_score": max((part["score"] for part in of_content if part["score"] is not None), default=-1),
    }


@dataclass
class DetectCommand(CheckCommand):
    """The check path with one check, whose details are a file's result and whose fault is the file's."""

    def make_check(self) -> Check:
        """Returns the one check, not yet loaded."""
        raise NotImplementedError

    def make_checks(self) -> list[Check]:
        self.check = self.make_check()
        return [self.check, ProvenanceCheck()]

    def load(self) -> None:
        self.check.load()
        self._faults[self.check.name] = None

    def run_check(self, check: Check, media: Media, job: Job) -> Finding:
        if check is self.check:
            return check(media, job)
        finding = super().run_check(check, media, job)
        if finding.flagged:  # the results have no field for it
            log.warning("%s: %s", job.name, "".join(filter(str.isprintable, finding.shown["remark"])))
        return finding

    def result(self, findings: dict[str, Finding], job: Job) -> Result:
        return findings[self.check.name].details
