"""The checks that mark regions of a photo, and `magjax detect`, which runs one of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import cv2
import numpy as np

from forensics_core.calibration import NO_FLAG, describe, gives_flags, how_to_get_flags, shifted
from forensics_core.checking import Check, DetectCommand, Finding
from forensics_core.command import Job, Result, fingerprint
from forensics_core.migrations import read_versioned
from forensics_core.models import model_name
from forensics_core.reports.media import NO_PHOTO, DecodedPhoto, Media, shown_side
from forensics_core.reports.out_folder import log
from input_pipeline.media.images import Photo
from input_pipeline.media.pixels import at_most
from magjax.detectors import SHIPPED_MODELS, load_method
from magjax.methods import METHODS, Detection
from magjax.overlays import overlay, to_grey

_MEASURED = {
    **{name: folder / "measured.json" for name, folder in SHIPPED_MODELS.items()},
    "clones": Path(__file__).parent / "clones/clones_measured.json",
}
_NOTES = {
    "splice": ("A part looks pasted in from another picture.", "No part looks pasted in."),
    "clones": ("A part looks copied from elsewhere in the same picture.", "No part looks copied within it."),
}
_WITHOUT_A_MAP = (
    "The model flags the picture, and cannot say where.",
    "The model does not flag the picture.",
)
_SECOND_OPINIONS = ("noi", "cfa", "dct")
_SMALL_PHOTO = 160  # pixels, of the short side
_SMALLEST_REGION = 0.001  # of the picture
_MOST_REGIONS = 8
_WORKING_SIDE = 1024  # regions are found at this size at most, which bounds memory


class RegionCheck(Check):
    """Runs a splice model or a method on a photo, and writes its map."""

    field_names = ("map",)
    has_threshold = True
    map_ending: str
    shared: Mapping[str, Any] = {}  # the calibration that `magjax-check --calibrate` gives it

    def __init__(self, name: str, model: Any, map_ending: str, second_opinions: bool = False) -> None:
        self.name = name
        self.map_ending = map_ending
        self._model = model
        self._second_opinions = _SECOND_OPINIONS if second_opinions else ()
        if (stored := _name_of(model)) not in METHODS:
            self.fingerprint = fingerprint(stored, SHIPPED_MODELS)

    def load(self) -> None:
        self._method = load_method(self._model)
        own = self._method.calibration
        self._flags = own is None or gives_flags(own) or bool(self.shared)
        self._moved = bool(self.shared) or "shift" in (own or {})  # from the threshold that we measured
        if not self._flags:
            log.warning("%s", how_to_get_flags("magjax"))

    def __call__(self, media: Media, job: Job) -> Finding:
        assert isinstance(media, DecodedPhoto)
        photo = media.photo
        windows = media.windows if self._method.trims else [np.s_[:, :]]
        if windows:
            detection = self._method.on_photo(photo, job.path)
        else:
            detection = Detection(np.zeros(media.size[::-1], np.float32), 0.0)
        grey, score, pairs = (
            to_grey(detection.map),
            shifted(detection.score, self.shared.get("shift", 0)),
            detection.pairs,
        )
        del detection  # or a large photo's maps would be in memory at once

        notes = f"The method {self.name} flags a part.", f"The method {self.name} flags nothing."
        notes = _NOTES.get(self._method.name, _NOTES.get(self.name, notes))
        finding = Finding.from_score(score, *(notes if self._method.gives_map else _WITHOUT_A_MAP))
        if not self._flags:
            finding = Finding(NO_FLAG, score=finding.score)
        if not windows:
            finding = Finding(NO_PHOTO)
        elif (self._moved or not finding.flagged) and (why := _why_blind(self._method.name, photo)):
            finding = Finding(f"{self._method.name.upper()} can see nothing here. {why}")
        elif max(min(grey[window].shape) for window in windows) < _SMALL_PHOTO:
            finding.caveat = "The picture is so small that this means little: look for a larger copy."

        regions = flagged_regions(grey)
        finding.fields = {"map": job.write_map(self.map_ending, grey) if self._method.gives_map else None}
        finding.details = {
            "score": round(score, 4),
            "flagged": finding.flagged,
            **finding.fields,
            "regions": regions,
        }
        boxes = {str(number): region["box"] for number, region in enumerate(regions, 1)}
        if pairs:
            finding.details["pairs"] = pairs
            lettered = zip(ascii_uppercase, pairs, strict=False)
            boxes = {f"{letter}{side}": box for letter, pair in lettered for side, box in enumerate(pair, 1)}
        finding.shown = {
            "doubt": finding.caveat,
            "boxes": boxes,
            "pairs": pairs,
            "opinions": {name: _second_opinion(name, photo, job) for name in self._second_opinions},
        }
        if self._method.gives_map and not job.scores_only:
            finding.shown["overlay"] = job.keep(*overlay(at_most(grey, shown_side(job))))
        return finding

    def about(self) -> Result:
        measured = None if self._moved else _MEASURED.get(self._method.name)
        return {
            "model": self._method.name,
            "fingerprint": self.fingerprint,
            "measured": read_versioned(measured, 1) if measured else None,
        } | describe(self.shared or self._method.calibration or {}, self._flags, "magjax")


@dataclass
class DetectSplices(DetectCommand):
    """`magjax detect`."""

    name = "magjax detect"
    heading = "Was something pasted in?"
    writing_flags = ("second_opinions",)

    second_opinions: bool

    def model_name(self) -> str:
        return _name_of(self.model)

    def make_check(self) -> Check:
        name = "clones" if self.model_name() == "clones" else "splice"
        return RegionCheck(name, self.model, ".png", self.second_opinions)

    def blank(self) -> Result:
        return {"score": None, "flagged": None, "map": None, "regions": []}


def _name_of(model: Any) -> str:
    return load_method(model).name if callable(model) else model_name(model)


def _why_blind(method: str, photo: Photo) -> str | None:
    if method not in _SECOND_OPINIONS:
        return None
    from magjax.baselines.classical import why_blind  # a learned model does without the classical ones

    return why_blind(method, photo)


def _second_opinion(name: str, photo: Photo, job: Job) -> Result:
    if why := _why_blind(name, photo):
        return {"blind": why}
    detection = METHODS[name].examine(photo.pixels, photo.orientation, job.path)
    return {"blind": None, "picture": job.keep(at_most(to_grey(detection.map), shown_side(job) // 2))}


def flagged_regions(grey: np.ndarray) -> list[Result]:
    """Returns each region's `box` in pixels and its `area` as a share of the picture, the largest first."""
    height, width = grey.shape
    stride = -(-max(height, width) // _WORKING_SIDE)
    flagged = (grey[::stride, ::stride] > 127).astype(np.uint8)
    found = sorted(cv2.connectedComponentsWithStats(flagged)[2][1:].tolist(), key=lambda row: -row[4])
    return [
        {
            "box": [x * stride, y * stride, min((x + w) * stride, width), min((y + h) * stride, height)],
            "area": round(area / flagged.size, 4),
        }
        for x, y, w, h, area in found[:_MOST_REGIONS]
        if area >= _SMALLEST_REGION * flagged.size
    ]
