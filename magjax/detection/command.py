"""`magjax detect`."""

from dataclasses import dataclass
from pathlib import Path

from forensics_core.models.saved import SHIPPED
from forensics_core.reports import outputs
from forensics_core.reports.per_file import Command, Job, Outcome, Result
from forensics_core.reports.ranking import THRESHOLD
from forensics_core.versioned import read_versioned
from input_pipeline.media.images import Photo, upright
from input_pipeline.media.resizing import at_most
from magjax.detection.interface import METHODS
from magjax.detection.models import SHIPPED_FOLDER, load_method
from magjax.detection.regions import flagged_regions, overlay, to_grey

_SHOWN, _SHOWN_SMALL = 900, 450  # the longest side of the report's pictures
_OPINIONS = ("noi", "cfa", "dct")
_MOST_SHOWN = 200  # photos; a browser gives up on a page of a thousand


@dataclass
class Detect(Command):
    name, template, shipped = "magjax detect", "detect.html", SHIPPED_FOLDER

    second_opinions: bool

    def model_name(self) -> str:
        return load_method(self.model).name if callable(self.model) else super().model_name()

    def subfolders(self) -> dict[str, list[str]]:
        return {"maps": [".png"]}

    def blank(self) -> Result:
        return {"score": None, "map": None, "regions": []}

    def load(self) -> None:
        self._method = load_method(self.model)

    def examine(self, job: Job) -> tuple[Result, Result]:
        photo = job.photo()
        detection = self._method.examine(photo.pixels, photo.orientation, job.path)
        grey = to_grey(detection.map)
        found = {
            "score": round(detection.score, 4),
            "map": outputs.write_picture(job.draft, f"maps/{job.place}.png", grey),
            "regions": flagged_regions(grey),
        }
        if detection.pairs:
            found["pairs"] = [[list(box) for box in pair] for pair in detection.pairs]
        del detection  # or a large photo's maps would be in memory at once
        return found, {
            "size": grey.shape[::-1],
            "photo": job.keep(upright(at_most(photo.pixels, _SHOWN), photo.orientation)),
            "overlay": job.keep(overlay(at_most(grey, _SHOWN)), "PNG"),
            "exif": photo.exif,
            "opinions": {name: _opinion(name, photo, job) for name in _OPINIONS if self.second_opinions},
        }

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        shipped = self.model_name() == SHIPPED
        return {
            "cards": sorted(outcome.cards, key=lambda card: -card["score"]),
            "most_shown": _MOST_SHOWN,
            "threshold": THRESHOLD,
            "calibration": getattr(self._method.function, "calibration", {}),
            "measured": read_versioned(SHIPPED_FOLDER / "measured.json", 1) if shipped else None,
        }


def _opinion(name: str, photo: Photo, job: Job) -> int:
    detection = METHODS[name].examine(photo.pixels, photo.orientation, job.path)
    return job.keep(at_most(to_grey(detection.map), _SHOWN_SMALL))
