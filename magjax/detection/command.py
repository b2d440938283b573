"""`magjax detect`, and a method's finding on a photo."""

from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from forensics_core.models.saved import SHIPPED
from forensics_core.reports import findings, outputs
from forensics_core.reports.findings import Finding
from forensics_core.reports.media import Still, shown_side
from forensics_core.reports.per_file import ATTACHMENTS, Command, Job, Outcome, Result
from forensics_core.reports.provenance import Provenance
from forensics_core.versioned import read_versioned
from input_pipeline.media.images import Photo
from input_pipeline.media.resizing import at_most
from magjax.detection.interface import METHODS, Method
from magjax.detection.models import DETECTORS, SHIPPED_FOLDER, load_method
from magjax.detection.opinions import OPINIONS, why_blind
from magjax.detection.regions import flagged_regions, overlay, to_grey

_MEASURED = {
    SHIPPED: SHIPPED_FOLDER / "measured.json",
    "clones": SHIPPED_FOLDER.parent / "baselines/clones_measured.json",
}
_NOTES = {
    "splice": ("A part looks pasted in from another picture.", "No part looks pasted in."),
    "clones": ("A part looks copied from elsewhere in the same picture.", "No part looks copied within it."),
}
_SMALL = 160


@dataclass
class Detect(Command):
    name, template, shipped = "magjax detect", findings.TEMPLATE, SHIPPED_FOLDER

    second_opinions: bool

    def model_name(self) -> str:
        return load_method(self.model).name if callable(self.model) else super().model_name()

    def subfolders(self) -> dict[str, list[str]]:
        return {"maps": [".png"], ATTACHMENTS: []}

    def blank(self) -> Result:
        return {"score": None, "map": None, "regions": []}

    def load(self) -> None:
        self._method, self._provenance = load_method(self.model), Provenance()
        self._check = "clones" if self._method.name == "clones" else "splice"

    def examine(self, job: Job) -> tuple[Result, Result]:
        still = Still(job)
        found, finding = locate(self._check, self._method, still.photo, job, f"maps/{job.place}.png")
        parts = {self._check: finding, "provenance": self._provenance.beside(job, still.photo)}
        opinions = {name: _opinion(name, still.photo, job) for name in OPINIONS if self.second_opinions}
        return found, findings.card(still.shown(), parts) | {"opinions": opinions}

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        checks = {self._check: about(self._method, self.fingerprint()), "provenance": {}}
        return findings.page(outcome, "Was something pasted in?", checks)


def locate(check: str, method: Method, photo: Photo, job: Job, map_name: str) -> tuple[Result, Finding]:
    """Writes the map. Returns the fields of `magjax detect`, and the finding."""
    detection = method.on_photo(photo, job.path)
    grey, score, pairs = to_grey(detection.map), detection.score, detection.pairs
    del detection  # or a large photo's maps would be in memory at once
    found: Result = {
        "score": round(score, 4),
        "map": outputs.write_picture(job.draft, map_name, grey),
        "regions": flagged_regions(grey),
    }
    if pairs:
        found["pairs"] = [[list(box) for box in pair] for pair in pairs]
    notes = _NOTES.get(check, (f"The method {check} flags a part.", f"The method {check} flags nothing."))
    finding = Finding.scored(score, *notes)
    if not finding.fields["flagged"] and (why := why_blind(method.name, photo)):
        finding = Finding.unjudged(f"{method.name.upper()} can see nothing here. {why}")
    elif min(grey.shape) < _SMALL:
        finding.fields["note"] += " The picture is so small that this means little: look for a larger copy."
    picture = job.keep(overlay(at_most(grey, shown_side(job))), "PNG")
    boxes = {
        f"{name}{side}": box
        for name, pair in zip(ascii_uppercase, pairs, strict=False)
        for side, box in enumerate(pair, 1)
    }
    numbered = {str(number): region["box"] for number, region in enumerate(found["regions"], 1)}
    shown = {"overlay": picture, "boxes": boxes or numbered, "pairs": pairs}
    return found, Finding(finding.fields | {"map": found["map"]}, shown)


def about(method: Method, fingerprint: str) -> Result:
    """For `findings.page`."""
    measured = _MEASURED.get(method.name)
    return {
        "model": method.name,
        "fingerprint": fingerprint if isinstance(method.function, tuple(DETECTORS.values())) else None,
        "measured": read_versioned(measured, 1) if measured else None,
        "calibration": getattr(method.function, "calibration", {}),
    }


def _opinion(name: str, photo: Photo, job: Job) -> Result:
    if why := why_blind(name, photo):
        return {"blind": why}
    detection = METHODS[name].examine(photo.pixels, photo.orientation, job.path)
    return {"blind": None, "picture": job.keep(at_most(to_grey(detection.map), shown_side(job) // 2))}
