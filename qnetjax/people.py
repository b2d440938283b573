"""Judges everyone in one video. Of the frames that have passed, only boxes and a few thumbnails are kept.

The model scores tracks. The tracker starts a new one when a face changes suddenly, as it does where a swap
begins, so tracks that follow on in one place are then joined into one person.
"""

import bisect
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from forensics_base.errors import BadFile
from forensics_core.metrics import THRESHOLD
from input_pipeline.faces.finder import Box, Doubtful, Finder, Profile
from input_pipeline.faces.tracking import PATIENCE, Sighting, flaw, follow, why_not_judged
from input_pipeline.media.pixels import at_most
from input_pipeline.media.video import Frames
from qnetjax.video_model import Evidence, VideoModel

Result = dict[str, Any]
_THUMBNAIL, _THUMBNAILS = 96, 4
_SHORTEST_STRETCH = 0.99  # seconds
_SHORTEST_CALIBRATED = 0.1  # a calibrated model has tested its stretches already
_SAME_PLACE = 0.4  # the intersection over union from which one box follows on from another
_WAITING = 32  # background calls at most, so that memory does not grow with a video's length


class _Track:
    """Scores a track's faces as they come, and keeps pictures of a few."""

    def __init__(self, detector: VideoModel) -> None:
        self.evidence = Evidence(detector)
        self.seen: list[tuple[float, Box]] = []
        self.pictures: Result = {}  # set by `close`
        self.flaws: list[str | None] = []
        self._thumbnails: list[np.ndarray] = []
        self._stride = 1
        self._unscored: list[tuple[float, np.ndarray]] = []
        self._scored = 0
        self._most_suspect: tuple[float, float, np.ndarray] | None = None  # its score, time and pixels

    def add(self, sighting: Sighting) -> None:
        if len(self.seen) % self._stride == 0:  # thinned as the track grows, so they stay evenly spread
            self._thumbnails.append(at_most(sighting.face.pixels, _THUMBNAIL))
            if len(self._thumbnails) > _THUMBNAILS:
                del self._thumbnails[1::2]
                self._stride *= 2
        self.seen.append((sighting.time, sighting.face.box))
        self.flaws.append(flaw(sighting.face))
        if not self.flaws[-1]:
            view = self.evidence.detector.view
            self.evidence.add(view(sighting.face), [view(face) for _, face in sighting.between])
            self._unscored.append((sighting.time, sighting.face.pixels))
            self._update_most_suspect()

    def _update_most_suspect(self) -> None:
        """Scores come a window at a time, and the face in the middle stands for its window."""
        if scores := self.evidence.scores[self._scored :]:
            highest = np.flatnonzero(np.equal(scores, max(scores)))
            if not self._most_suspect or max(scores) > self._most_suspect[0]:
                time, pixels = self._unscored[highest[len(highest) // 2]]
                self._most_suspect = max(scores), time, pixels
            del self._unscored[: len(scores)]
            self._scored += len(scores)

    def close(self, keep: Callable[[np.ndarray], int]) -> None:
        """Scores the last faces, and hands the pictures to `keep`."""
        self.evidence.flush()
        self._update_most_suspect()
        self.pictures = {"thumbnails": list(map(keep, self._thumbnails))}
        if self._most_suspect:
            _, time, pixels = self._most_suspect
            self.pictures["most_suspect"] = {"time": time, "picture": keep(pixels)}
        self._most_suspect, self._thumbnails = None, []

    def result(self, seconds: float) -> Result:
        """Returns the track with each box's score. Its own score needs the other tracks."""
        note = why_not_judged(self.flaws, seconds)
        scores = iter(() if note else self.evidence.timeline)
        boxes = []
        for (time, box), fault in zip(self.seen, self.flaws, strict=True):
            score = None if fault or note else round(next(scores), 4)
            boxes.append({"time": round(time, 3), "box": list(box), "score": score})
        doubtful = all(isinstance(box, Doubtful | Profile) for _, box in self.seen)
        return {"score": None, "note": note, "boxes": boxes, "doubtful": doubtful} | self.pictures


def judge_people(
    frames: Frames, finder: Finder | None, detector: VideoModel, keep: Callable[[np.ndarray], int]
) -> tuple[Result, list[Result]]:
    """Returns a result's fields, and what `keep` made of each person's pictures. Raises `BadFile`."""
    cuts: list[float] = []
    followed = _follow_tracks(frames, finder, detector, keep, cuts.append)
    tracks = [track.result(frames.seconds) for track in followed]
    found: Result = {"score": None, "note": None, "seconds": round(frames.seconds, 3)}
    if judged := [index for index, track in enumerate(tracks) if not track["note"]]:
        score, scores, attention = detector.judge([followed[index].evidence for index in judged])
        found["score"] = round(score, 4)
        for index, own, share in zip(judged, scores, attention, strict=True):
            tracks[index] |= {"score": round(own, 4), "attention": share}
    elif tracks:
        found["note"] = "Every face is too small, blurred, turned or brief to judge."
    else:
        found["note"] = "No face was found."
    shortest = _SHORTEST_CALIBRATED if detector.calibration else _SHORTEST_STRETCH
    people = [_person(number, own, shortest) for number, own in enumerate(_join_tracks(tracks, cuts), 1)]
    return found | {"tracks": [fields for fields, _ in people]}, [pictures for _, pictures in people]


def gather_evidence(frames: Frames, finder: Finder | None, detector: VideoModel) -> list[Evidence]:
    """Returns the evidence of the tracks that `judge_people` judges. A damaged video raises `BadFile`."""
    tracks = _follow_tracks(frames, finder, detector, lambda _: 0, lambda _: None)
    if frames.fault:
        raise BadFile(frames.fault)
    return [track.evidence for track in tracks if not why_not_judged(track.flaws, frames.seconds)]


def _follow_tracks(
    frames: Frames,
    finder: Finder | None,
    detector: VideoModel,
    keep: Callable[[np.ndarray], int],
    on_cut: Callable[[float], None],
) -> list[_Track]:
    """Returns the tracks by their start. The network runs beside the decoding and the search for faces."""
    tracks: dict[int, _Track] = {}
    present: set[int] = set()

    def take(sighting: Sighting) -> None:
        if sighting.track not in tracks:
            tracks[sighting.track] = _Track(detector)
        tracks[sighting.track].add(sighting)
        for number in [number for number in present if sighting.time - tracks[number].seen[-1][0] > PATIENCE]:
            tracks[number].close(keep)
            present.remove(number)
        present.add(sighting.track)

    with in_background() as later:
        for sighting in _until_a_fault(frames, follow(frames, finder, on_cut, detector.skims)):
            later(take, sighting)
    for number in present:
        tracks[number].close(keep)
    return list(tracks.values())


def _until_a_fault(frames: Frames, sightings: Iterator[Sighting]) -> Iterator[Sighting]:
    """A crowd past the limit in a later scene must not cost the scenes before it."""
    try:
        yield from sightings
    except BadFile as error:
        if not frames.seconds:
            raise
        frames.fault = f"At {frames.seconds:.1f} s: {error}"


def _join_tracks(tracks: Sequence[Result], cuts: Sequence[float]) -> list[list[Result]]:
    """Groups the tracks of each person. A track goes on from one that was last seen in its place.

    People are in the order in which they appear, and from left to right if they appear together.
    """
    people: list[list[Result]] = []
    recent: list[tuple[list[Result], list[Result]]] = []  # a person's tracks, and all of their boxes
    for track in tracks:
        start = track["boxes"][0]["time"]
        shot = bisect.bisect(cuts, start + 1e-3)
        since = max(start - PATIENCE, cuts[shot - 1] if shot else 0) - 1e-3
        recent = [(person, boxes) for person, boxes in recent if boxes[-1]["time"] >= since]
        fits = [_continuity(boxes, track["boxes"], since) for _, boxes in recent]
        if max(fits, default=0) >= _SAME_PLACE:
            person, boxes = recent[np.argmax(fits)]
        else:
            person, boxes = [], []
            people.append(person)
            recent.append((person, boxes))
        person.append(track)
        boxes += track["boxes"]
        boxes.sort(key=lambda box: box["time"])
    return sorted(people, key=lambda person: (person[0]["boxes"][0]["time"], person[0]["boxes"][0]["box"]))


def _continuity(earlier: Sequence[Result], later: Sequence[Result], since: float) -> float:
    """Returns the overlap of a track's first box with a person's last before it, or 0 if seen at once."""
    index = bisect.bisect_left(earlier, later[0]["time"], key=lambda box: box["time"])
    at_once = {box["time"] for box in earlier[index:]} & {box["time"] for box in later}
    if at_once or not index or earlier[index - 1]["time"] < since:
        return 0.0
    corners = np.reshape([earlier[index - 1]["box"], later[0]["box"]], (2, 2, 2))
    shared = (corners[:, 1].min(0) - corners[:, 0].max(0)).clip(0).prod()
    return float(shared / ((corners[:, 1] - corners[:, 0]).prod(1).sum() - shared))


def _person(number: int, tracks: Sequence[Result], shortest: float) -> tuple[Result, Result]:
    """Returns a person's fields and pictures. Their score is that of their most suspect track."""
    judged = [track for track in tracks if not track["note"]]
    if judged:
        main = max(judged, key=lambda track: track["score"])
    else:
        main = max(tracks, key=lambda track: len(track["boxes"]))
    boxes = sorted((box for track in tracks for box in track["boxes"]), key=lambda box: box["time"])
    fields = {
        "id": number,
        "score": main["score"],
        "attention": round(sum(track["attention"] for track in judged), 4) if judged else None,
        "note": main["note"],
        "stretches": stretches(boxes, shortest),
        "boxes": boxes,
    }
    thumbnails = [picture for track in tracks for picture in track["thumbnails"]]
    pictures = {
        "thumbnails": thumbnails[:: -(-len(thumbnails) // _THUMBNAILS)],
        "most_suspect": main.get("most_suspect"),
        "doubtful": all(track["doubtful"] for track in tracks),
    }
    return fields, pictures


def stretches(boxes: Sequence[Result], shortest: float = _SHORTEST_STRETCH) -> list[Result]:
    """Returns where the boxes' score stays over the threshold for `shortest` seconds, with its mean there."""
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
            "score": round(statistics.fmean(box["score"] for box in run), 4),
        }
        for run in runs
        if run[-1]["time"] - run[0]["time"] >= shortest
    ]


@contextmanager
def in_background() -> Iterator[Callable[..., None]]:
    """Gives `later(function, *arguments)`. One thread makes the calls in order, and all by the block's end.

    A call's error is raised from a later `later`, or at the end. An error drops the calls that still wait.
    """
    pool = ThreadPoolExecutor(1)
    waiting = deque[Future[Any]]()

    def later(function: Callable[..., Any], *arguments: Any) -> None:
        waiting.append(pool.submit(function, *arguments))
        while waiting and (len(waiting) > _WAITING or waiting[0].done()):
            waiting.popleft().result()

    try:
        yield later
        for future in waiting:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
