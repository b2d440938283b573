"""Judges everyone in one video. Of what has passed, only boxes and a few thumbnails are kept."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from input_pipeline.errors import BadFile
from input_pipeline.faces.finder import Box, Finder
from input_pipeline.faces.tracking import PATIENCE, SMALLEST_FACE, Sighting, follow, why_not_judged
from input_pipeline.media.resizing import at_most
from input_pipeline.media.video import Frames
from qnetjax.video.model import Evidence, VideoModel

Result = dict[str, Any]
_THUMBNAIL, _THUMBNAILS = 96, 4


class Person:
    def __init__(self, number: int, detector: VideoModel) -> None:
        self.number, self.evidence = number, Evidence(detector)
        self.seen: list[tuple[float, Box]] = []
        self._thumbnails: list[np.ndarray] = []
        self._stride = 1

    def add(self, sighting: Sighting) -> None:
        if len(self.seen) % self._stride == 0:  # thinned as the track grows, so they stay evenly spread
            self._thumbnails.append(at_most(sighting.face.pixels, _THUMBNAIL))
            if len(self._thumbnails) > _THUMBNAILS:
                self._thumbnails, self._stride = self._thumbnails[::2], 2 * self._stride
        self.seen.append((sighting.time, sighting.face.box))
        if sighting.face.box.side >= SMALLEST_FACE:
            self.evidence.add(sighting.face.pixels, [face.pixels for _, face in sighting.between])

    def leave(self, keep: Callable[[np.ndarray], int]) -> list[int]:
        """Gives up its pictures."""
        self.evidence.flush()
        pictures, self._thumbnails = self._thumbnails, []
        return list(map(keep, pictures))

    def result(self, seconds: float) -> Result:
        note, scores = why_not_judged([box.side for _, box in self.seen], seconds), iter(self.evidence.scores)
        boxes = [
            {
                "time": round(time, 3),
                "box": list(box),
                "score": round(next(scores), 4) if box.side >= SMALLEST_FACE and not note else None,
            }
            for time, box in self.seen
        ]
        return {"id": self.number, "score": None, "attention": None, "note": note, "boxes": boxes}


def examine(
    frames: Frames, finder: Finder | None, detector: VideoModel, keep: Callable[[np.ndarray], int]
) -> tuple[Result, dict[int, list[int]]]:
    """A result's fields, and what `keep` made of each track's thumbnails. Raises `BadFile`."""
    people: dict[int, Person] = {}
    present: set[int] = set()
    thumbnails: dict[int, list[int]] = {}
    for sighting in _until_a_fault(frames, finder):
        if sighting.track not in people:
            people[sighting.track] = Person(sighting.track, detector)
        people[sighting.track].add(sighting)
        gone = {number for number in present if sighting.time - people[number].seen[-1][0] > PATIENCE}
        thumbnails |= {number: people[number].leave(keep) for number in gone}
        present = present - gone | {sighting.track}
    thumbnails |= {number: people[number].leave(keep) for number in present}

    tracks = [person.result(frames.seconds) for person in people.values()]
    found: Result = {"score": None, "note": None, "seconds": round(frames.seconds, 3), "tracks": tracks}
    if judged := [track for track in tracks if not track["note"]]:
        score, scores, attention = detector.decide([people[track["id"]].evidence.y() for track in judged])
        found["score"] = round(score, 4)
        for track, own, share in zip(judged, scores, attention, strict=True):
            track |= {"score": round(own, 4), "attention": round(share, 4)}
    else:
        found["note"] = "Every face is too small or too brief to judge." if tracks else "No face was found."
    return found, thumbnails


def _until_a_fault(frames: Frames, finder: Finder | None) -> Iterator[Sighting]:
    """A crowd past the limit in a later scene must not cost the scenes before it."""
    try:
        yield from follow(frames, finder)
    except BadFile as error:
        if not frames.seconds:
            raise
        frames.fault = f"At {frames.seconds:.1f} s: {error}"
