"""`qnetjax detect`."""

import operator
from dataclasses import dataclass
from pathlib import Path

from forensics_core.models.saved import SHIPPED
from forensics_core.reports.per_file import Command, Job, Outcome, Result
from forensics_core.reports.ranking import THRESHOLD
from forensics_core.versioned import read_versioned
from input_pipeline.faces.finder import load_finder
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.files import PathLike
from input_pipeline.media.video import SUFFIXES, Frames
from qnetjax.video.drawing import drawn
from qnetjax.video.model import SHIPPED_FOLDER, VideoModel, read_model
from qnetjax.video.people import examine

_MOST_CELLS = 200  # of a timeline


@dataclass
class Detect(Command):
    name, template, suffixes, shipped = "qnetjax detect", "detect.html", SUFFIXES, SHIPPED_FOLDER

    cropped: bool
    face_model: PathLike | None
    draw: bool

    def subfolders(self) -> dict[str, list[str]]:
        return {"drawn": [".png", ".mp4"] if self.draw else []}

    def blank(self) -> Result:
        return {"drawn": None, "score": None, "seconds": None, "tracks": []}

    def load(self) -> None:
        self._finder = None if self.cropped else load_finder(self.face_model)
        self._detector = VideoModel(read_model(self.model))

    def examine(self, job: Job) -> tuple[Result, Result]:
        frames = Frames(job.path, self._detector.rate)
        found, thumbnails = examine(frames, self._finder, self._detector, job.keep)
        job.note = frames.note
        copy = job.write_copy("drawn", drawn(Frames(job.path), found["tracks"])) if self.draw else None
        people = [
            {"thumbnails": thumbnails[track["id"]], "timeline": _timeline(track, frames.seconds)}
            for track in found["tracks"]
        ]
        return {"error": frames.fault, "drawn": copy, **found}, {"people": people}

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        for card in outcome.cards:
            card["tracks"] = sorted(map(operator.or_, card["tracks"], card["people"]), key=_highest_first)
        shipped = self.model_name() == SHIPPED
        return {
            "cards": sorted(outcome.cards, key=_highest_first),
            "threshold": THRESHOLD,
            "measured": read_versioned(SHIPPED_FOLDER / "measured.json", 1) if shipped else None,
        }


def _highest_first(item: Result) -> float:
    return 1 if item["score"] is None else -item["score"]


def _timeline(track: Result, seconds: float) -> list[Result]:
    """Cells in which the face is seen, with their place as shares of the video and their highest score."""
    count = min(int(seconds * RATE) + 1, _MOST_CELLS)
    length, cells = max(seconds + 1e-2, count / RATE), dict[int, list[float]]()
    for box in track["boxes"]:
        scores = cells.setdefault(int((box["time"] + 2e-3) / length * count), [])
        scores += [] if box["score"] is None else [box["score"]]
    return [
        {
            "left": cell / count,
            "width": 1 / count,
            "time": cell / count * length,
            "score": max(scores, default=None),
        }
        for cell, scores in cells.items()
    ]
