"""`qnetjax detect`, and the finding on a file's faces."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forensics_base.locations import PathLike
from forensics_core.models.saved import SHIPPED
from forensics_core.reports import findings, journal
from forensics_core.reports.findings import Finding
from forensics_core.reports.media import Clip, Still, open_media
from forensics_core.reports.pages import clock
from forensics_core.reports.per_file import ATTACHMENTS, Command, Job, Outcome, Result
from forensics_core.reports.provenance import Provenance
from forensics_core.reports.ranking import THRESHOLD
from forensics_core.versioned import read_versioned
from input_pipeline.faces.finder import Finder, finder_kind, load_finder
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.video import SUFFIXES, Frames
from qnetjax.video.drawing import drawn
from qnetjax.video.model import SHIPPED_FOLDER, VideoModel, folder_of, read_model
from qnetjax.video.people import examine

_MOST_BARS = 200  # of a timeline
_DOUBT = " The face finder is unsure of it: check that it is a human face."


@dataclass
class Detect(Command):
    name, template, suffixes, shipped = "qnetjax detect", findings.TEMPLATE, SUFFIXES, SHIPPED_FOLDER

    cropped: bool
    face_model: PathLike | None
    draw: bool

    def places(self, inputs: list[str]) -> list[str]:
        """The copy of `x.mp4` is `x.mp4`, unless that of `x` is."""
        places = super().places(inputs)
        taken = {place.casefold() for place in places}
        return [p[:-4] if p.endswith(".mp4") and p[:-4].casefold() not in taken else p for p in places]

    def subfolders(self) -> dict[str, list[str]]:
        return {"drawn": [".png", ".mp4"] if self.draw else [], ATTACHMENTS: []}

    def fingerprint(self) -> str:
        folder = folder_of(self.model)
        return super().fingerprint() if folder is self.model else journal.fingerprint(str(folder))

    def blank(self) -> Result:
        return {"drawn": None, "score": None, "seconds": None, "tracks": []}

    def load(self) -> None:
        self._finder = None if self.cropped else load_finder(self.face_model)
        self._detector, self._provenance = VideoModel(read_model(self.model)), Provenance()

    def examine(self, job: Job) -> tuple[Result, Result]:
        with open_media(job, self._detector.rate) as media:
            found, finding = judge_faces(media, self._finder, self._detector, job)
            shown = media.shown()
        parts = {"faces": finding, "provenance": self._provenance.beside(job, media.photo)}
        copy = job.write_copy("drawn", drawn(Frames(job.path), found["tracks"])) if self.draw else None
        return {"error": media.fault, "drawn": copy, **found}, findings.card(shown, parts)

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        faces = about(
            self.model_name(), self.fingerprint(), None if self.cropped else finder_kind(self.face_model)
        )
        return findings.page(outcome, "Was a face swapped?", {"faces": faces, "provenance": {}})


def judge_faces(
    media: Still | Clip, finder: Finder | None, detector: VideoModel, job: Job
) -> tuple[Result, Finding]:
    """The fields of `qnetjax detect`, and the finding."""
    found, pictures = examine(media, finder, detector, job.keep)
    tracks = sorted(found["tracks"], key=lambda track: 1 if track["score"] is None else -track["score"])
    people = [
        track
        | pictures[track["id"]]
        | {"boxes": _as_played(track["boxes"], media.sizes), "bars": _bars(track, found["seconds"])}
        | {"flagged": (track["score"] or 0) > THRESHOLD}
        for track in tracks
    ]
    if found["score"] is None:
        return found, Finding.unjudged(found["note"], people=people)
    first, clear = people[0], "No face looks swapped."
    flagged = f"{_who(first, tracks)} looks swapped{_when(first)}." + _DOUBT * first["doubtful"]
    suspects = [each for each in people if each["stretches"]] or [each for each in people if each["flagged"]]
    for suspect in suspects[:1]:
        clear = f"{_who(suspect, tracks)} scores high{_when(suspect)}, but too little to flag the file."
    return found, Finding.scored(
        found["score"], flagged, clear, people=people, notable=any(t["stretches"] for t in tracks)
    )


def about(model: str, fingerprint: str, finder: str | None) -> Result:
    """For `findings.page`."""
    measured = read_versioned(SHIPPED_FOLDER / "measured.json", 1) if model == SHIPPED else None
    return {"model": model, "fingerprint": fingerprint, "measured": measured, "finder": finder}


def _who(track: Result, tracks: Sequence[Result]) -> str:
    return f"Face {track['id']} of {len(tracks)}" if len(tracks) > 1 else "The face"


def _when(track: Result) -> str:
    if not track["stretches"]:
        return ""
    longest = max(track["stretches"], key=lambda stretch: stretch["end"] - stretch["start"])
    return f" from {clock(longest['start'])} to {clock(longest['end'])}" + " and at other times" * (
        len(track["stretches"]) > 1
    )


def _as_played(boxes: Sequence[Result], sizes: Sequence[tuple[float, int, int]]) -> list[list[float]]:
    """Time, corners and score. A player fits frames of another size into the first one's."""
    rows, first = [], np.array(sizes[0][1:])
    for box in boxes:
        size = np.array(sizes[bisect.bisect(sizes, box["time"] + 1e-3, key=lambda each: each[0]) - 1][1:])
        scale = min(first / size)
        corners = scale * np.reshape(box["box"], (2, 2)) + (first - scale * size) / 2
        rows.append([box["time"], *corners.round().astype(int).ravel().tolist(), box["score"]])
    return rows


def _bars(track: Result, seconds: float) -> list[tuple[float, float, float]]:
    """Start, length and highest score of each part of the timeline in which the face was judged."""
    step, bars = max(seconds / _MOST_BARS, 1 / RATE), dict[int, float]()
    for box in track["boxes"]:
        if box["score"] is not None:
            index = int((box["time"] + 2e-3) / step)
            bars[index] = max(box["score"], bars.get(index, 0))
    return [(round(index * step, 3), round(step, 3), score) for index, score in bars.items()]
