"""Judges everyone in one video. Of what has passed, only boxes and a few thumbnails are kept."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from forensics_base.errors import BadFile
from forensics_core.reports.ranking import THRESHOLD
from input_pipeline.faces.finder import Box, Doubtful, Finder, Profile
from input_pipeline.faces.flaws import flaw, why_not_judged
from input_pipeline.faces.tracking import PATIENCE, Sighting, follow
from input_pipeline.media.resizing import at_most
from input_pipeline.media.video import Frames
from qnetjax.video.background import in_background
from qnetjax.video.model import Evidence, VideoModel

Result = dict[str, Any]
_THUMBNAIL, _THUMBNAILS = 96, 4
_SHORTEST_STRETCH = 0.99  # seconds; a calibrated model has tested its stretches already


class Person:
    def __init__(self, number: int, detector: VideoModel) -> None:
        self.number, self.evidence = number, Evidence(detector)
        self.seen: list[tuple[float, Box]] = []
        self._flaws: list[str | None] = []
        self._thumbnails: list[np.ndarray] = []
        self._stride = 1
        self._unscored: list[tuple[float, np.ndarray]] = []
        self._scored = 0
        self._most_suspect: tuple[float, float, np.ndarray] | None = None  # its score, time and pixels

    def add(self, sighting: Sighting) -> None:
        if len(self.seen) % self._stride == 0:  # thinned as the track grows, so they stay evenly spread
            self._thumbnails.append(at_most(sighting.face.pixels, _THUMBNAIL))
            if len(self._thumbnails) > _THUMBNAILS:
                self._thumbnails, self._stride = self._thumbnails[::2], 2 * self._stride
        self.seen.append((sighting.time, sighting.face.box))
        self._flaws.append(flaw(sighting.face))
        if not self._flaws[-1]:
            view = self.evidence.detector.view
            self.evidence.add(view(sighting.face), [view(face) for _, face in sighting.between])
            self._unscored.append((sighting.time, sighting.face.pixels))
            self._compare()

    def _compare(self) -> None:
        """Scores come a window at a time, and the face in the middle stands for its window."""
        if scores := self.evidence.scores[self._scored :]:
            highest = np.flatnonzero(np.equal(scores, max(scores)))
            if not self._most_suspect or max(scores) > self._most_suspect[0]:
                time, pixels = self._unscored[highest[len(highest) // 2]]
                self._most_suspect = max(scores), time, pixels
            self._unscored, self._scored = self._unscored[len(scores) :], self._scored + len(scores)

    def leave(self, keep: Callable[[np.ndarray], int]) -> Result:
        """Gives up its pictures."""
        self.evidence.flush()
        self._compare()
        worst, pictures = self._most_suspect, self._thumbnails
        self._most_suspect, self._thumbnails = None, []
        large = worst and {"score": worst[0], "time": worst[1], "picture": keep(worst[2])}
        doubtful = all(isinstance(box, Doubtful | Profile) for _, box in self.seen)
        return {"thumbnails": list(map(keep, pictures)), "most_suspect": large, "doubtful": doubtful}

    def result(self, seconds: float) -> Result:
        note, detector = why_not_judged(self._flaws, seconds), self.evidence.detector
        scores = iter(() if note else self.evidence.timeline)
        boxes = [
            {
                "time": round(time, 3),
                "box": list(box),
                "score": None if fault or note else round(next(scores), 4),
            }
            for (time, box), fault in zip(self.seen, self._flaws, strict=True)
        ]
        found = {"id": self.number, "score": None, "attention": None, "note": note}
        return found | {
            "stretches": stretches(boxes, 0.1 if detector.calibration else _SHORTEST_STRETCH),
            "boxes": boxes,
        }


def stretches(boxes: Sequence[Result], shortest: float = _SHORTEST_STRETCH) -> list[Result]:
    """Where a track's score stays over the threshold for `shortest` seconds, each with its mean score."""
    runs: list[list[Result]] = []
    last = None
    for box in (box for box in boxes if box["score"] is not None):
        if box["score"] > THRESHOLD:
            if not runs or runs[-1][-1] is not last or box["time"] - runs[-1][-1]["time"] > PATIENCE:
                runs.append([])
            runs[-1].append(box)
        last = box
    return [
        {
            "start": run[0]["time"],
            "end": run[-1]["time"],
            "score": round(statistics.fmean(b["score"] for b in run), 4),
        }
        for run in runs
        if run[-1]["time"] - run[0]["time"] >= shortest
    ]


def examine(
    frames: Frames, finder: Finder | None, detector: VideoModel, keep: Callable[[np.ndarray], int]
) -> tuple[Result, dict[int, Result]]:
    """A result's fields, and what `keep` made of each track's pictures. Raises `BadFile`."""
    people: dict[int, Person] = {}
    present: set[int] = set()
    pictures: dict[int, Result] = {}

    def take(sighting: Sighting) -> None:
        if sighting.track not in people:
            people[sighting.track] = Person(sighting.track, detector)
        people[sighting.track].add(sighting)
        gone = {number for number in present if sighting.time - people[number].seen[-1][0] > PATIENCE}
        pictures.update({number: people[number].leave(keep) for number in gone})
        present.difference_update(gone)
        present.add(sighting.track)

    with in_background() as later:
        for sighting in _until_a_fault(frames, finder):
            later(take, sighting)
    pictures |= {number: people[number].leave(keep) for number in present}

    tracks = [person.result(frames.seconds) for person in people.values()]
    found: Result = {"score": None, "note": None, "seconds": round(frames.seconds, 3), "tracks": tracks}
    if judged := [track for track in tracks if not track["note"]]:
        score, scores, attention = detector.judge([people[track["id"]].evidence for track in judged])
        found["score"] = round(score, 4)
        for track, own, share in zip(judged, scores, attention, strict=True):
            track |= {"score": round(own, 4), "attention": round(share, 4)}
    else:
        found["note"] = (
            "Every face is too small, blurred, turned or brief to judge." if tracks else "No face was found."
        )
    return found, pictures


def _until_a_fault(frames: Frames, finder: Finder | None) -> Iterator[Sighting]:
    """A crowd past the limit in a later scene must not cost the scenes before it."""
    try:
        yield from follow(frames, finder)
    except BadFile as error:
        if not frames.seconds:
            raise
        frames.fault = f"At {frames.seconds:.1f} s: {error}"
