"""The check for swapped faces, and `qnetjax detect`, which runs it and can draw what it found."""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from forensics_base.locations import PathLike
from forensics_core.calibration import NO_FLAG, describe, gives_flags, how_to_get_flags
from forensics_core.checking import Check, DetectCommand, Finding
from forensics_core.command import ATTACHMENTS, Job, Result, fingerprint
from forensics_core.metrics import THRESHOLD
from forensics_core.migrations import read_versioned
from forensics_core.models import SHIPPED, SHIPPED_BASE, model_name
from forensics_core.reports.media import NO_PHOTO, DecodedPhoto, Media
from forensics_core.reports.out_folder import log
from forensics_core.reports.pages import clock
from input_pipeline.faces.finder import CASCADE, FALLBACK, Finder, finder_kind, finder_or_cascade
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.video import SUFFIXES, Frame, Frames
from qnetjax.onnx_models import video_model_of
from qnetjax.people import judge_people
from qnetjax.video_model import SHIPPED_MODELS, read_model

_MEASURED = {name: SHIPPED_MODELS[name] / "measured.json" for name in (SHIPPED, SHIPPED_BASE)}
_CASCADE_MEASURED = Path(__file__).with_name("cascade_measured.json")
_MOST_BARS = 200  # of a timeline
_RED, _WHITE, _GREY = (235, 45, 35), (255, 255, 255), (160, 160, 160)


class FaceCheck(Check):
    """Says whether a face is swapped, whose, and when. With `cropped`, each frame is one face."""

    name = "faces"
    takes_videos = True
    has_threshold = True
    shared: Mapping[str, Any] = {}  # the calibration that `magjax-check --calibrate` gives it

    def __init__(self, model: PathLike | None, face_model: PathLike | None, cropped: bool = False) -> None:
        self._model = model_name(model)
        self._face_model = face_model
        self._cropped = cropped
        self._finder: Finder | None = None
        self.fell_back = False  # to the cascade
        self.fingerprint = fingerprint(self._model, SHIPPED_MODELS)

    def load(self) -> None:
        if not self._cropped:
            self._finder, self.fell_back = finder_or_cascade(self._face_model)
        self._detector = video_model_of(read_model(self._model))
        self.frame_rate = self._detector.rate
        self._detector.shift += self.shared.get("shift", 0)
        own = self._detector.stored_calibration
        self.flags = gives_flags(own) or self._model in SHIPPED_MODELS or bool(self.shared)
        if not self.flags:
            log.warning("%s", how_to_get_flags("qnetjax"))
        self._caveat = FALLBACK if self.fell_back else ""
        if self.fell_back and self._model == SHIPPED and not self.shared:
            measured = read_versioned(_CASCADE_MEASURED, 1)
            self._caveat += " With it, {flagged} of {honest} honest photos were flagged in a test.".format(
                **measured
            )

    def __call__(self, media: Media, job: Job) -> Finding:
        if self._finder and isinstance(media, DecodedPhoto) and media.is_page:
            found, pictures = self._judge_each_photo(media, job)
        else:
            found, pictures = judge_people(media, self._finder, self._detector, job.keep)
        people = []
        for track, own in zip(found["tracks"], pictures, strict=True):
            timeline = {
                "boxes": _as_played(track["boxes"], media.sizes),
                "bars": _bars(track, found["seconds"]),
            }
            marks = {"flagged": (track["score"] or 0) > THRESHOLD}
            people.append(
                track | own | timeline | (marks if self.flags else {"flagged": None, "stretches": []})
            )
        if found["score"] is None:
            finding = Finding(found["note"])
        elif not self.flags:
            finding = Finding(NO_FLAG, score=found["score"])
        else:
            finding = Finding.from_score(found["score"], _say_flagged(people), _say_unflagged(people))
        finding.caveat = self._caveat
        finding.details = found | {"flagged": finding.flagged, "note": _joined(found["note"], self._caveat)}
        finding.shown = {
            "people": sorted(people, key=_report_order),
            "notable": any(person["stretches"] for person in people),
        }
        return finding

    def _judge_each_photo(self, page: DecodedPhoto, job: Job) -> tuple[Result, list[Result]]:
        """Does `judge_people` on each photo of a screenshot, so that avatars are left out."""
        results, tracks, pictures = [], [], []
        for rows, columns in page.windows:
            found, own = judge_people(
                Frames(page.pixels[rows, columns]), self._finder, self._detector, job.keep
            )
            for box in (box for track in found["tracks"] for box in track["boxes"]):
                box["box"] = np.add(box["box"], (columns.start, rows.start) * 2).tolist()
            results.append(found)
            tracks += found["tracks"]
            pictures += own
        nothing = {"score": None, "note": NO_PHOTO, "seconds": 0.0}
        top = max(
            results,
            key=lambda each: (each["score"] is not None, each["score"] or 0, len(each["tracks"])),
            default=nothing,
        )
        return top | {"tracks": [track | {"id": number} for number, track in enumerate(tracks, 1)]}, pictures

    def about(self) -> Result:
        finder = CASCADE if self.fell_back else finder_kind(self._face_model)
        threshold = describe(self.shared or self._detector.stored_calibration, self.flags, "qnetjax")
        measured = None if self.shared else _MEASURED.get(self._model)
        return threshold | {
            "model": self._model,
            "fingerprint": self.fingerprint,
            "measured": read_versioned(measured, 1) if measured else None,
            "finder": None if self._cropped else finder,
            "caveat": _joined(self._caveat, threshold.get("caveat")),
        }


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _is_suspect(person: Result) -> bool:
    return bool(person["flagged"] or person["stretches"])


def _first_suspect_time(person: Result) -> float:
    return float(person["stretches"][0]["start"] if person["stretches"] else person["boxes"][0][0])


def _report_order(person: Result) -> tuple[int, float]:
    """Puts the suspects first, in order of time, and then the others by score."""
    return (0, _first_suspect_time(person)) if _is_suspect(person) else (1, -(person["score"] or 0))


def _episodes(suspects: Sequence[Result], count: int) -> Iterator[tuple[Result, str, str]]:
    """Yields a person, their name and their stretches in words, for all stretches in order of time."""
    moments = []
    for person in suspects:
        spans = [(s["start"], f" from {clock(s['start'])} to {clock(s['end'])}") for s in person["stretches"]]
        moments += [(start, words, person) for start, words in spans or [(_first_suspect_time(person), "")]]
    moments.sort(key=lambda moment: moment[0])
    for person, own in itertools.groupby(moments, key=lambda moment: moment[2]):
        name = f"Face {person['id']} of {count}" if count > 1 else "The face"
        yield person, name, " and".join(words for _, words, _ in own)


def _say_flagged(people: Sequence[Result]) -> str:
    """Words a flagged file. Its most suspect face is named, even if that face's own score is no flag."""
    top = max(people, key=lambda person: person["score"] or 0)
    suspects = [person for person in people if person is top or _is_suspect(person)]
    sentences = [
        f"{name} {'looks swapped' if person is top or person['flagged'] else 'scores high'}{when}."
        for person, name, when in _episodes(suspects, len(people))
    ]
    sentences += [
        f"The face finder is unsure of face {person['id']}: check that it is a human face."
        for person in suspects
        if person["doubtful"]
    ]
    return " ".join(sentences)


def _say_unflagged(people: Sequence[Result]) -> str:
    suspects = list(filter(_is_suspect, people))
    clauses = [f"{name} scores high{when}" for _, name, when in _episodes(suspects, len(people))]
    return f"{'; '.join(clauses)}, but too little to flag the file." if clauses else "No face looks swapped."


def _as_played(boxes: Sequence[Result], sizes: Sequence[tuple[float, int, int]]) -> list[list[float]]:
    """Returns rows of time, corners and score. A player fits frames of another size into the first one's."""
    rows, first = [], np.array(sizes[0][1:])
    for box in boxes:
        size = np.array(sizes[bisect.bisect(sizes, box["time"] + 1e-3, key=lambda each: each[0]) - 1][1:])
        scale = min(first / size)
        corners = scale * np.reshape(box["box"], (2, 2)) + (first - scale * size) / 2
        rows.append([box["time"], *corners.round().astype(int).ravel().tolist(), box["score"]])
    return rows


def _bars(track: Result, seconds: float) -> list[tuple[float, float, float]]:
    """Returns the start, length and highest score of each part of the timeline in which a face was judged."""
    step = max(seconds / _MOST_BARS, 1 / RATE)
    bars: dict[int, float] = {}
    for box in track["boxes"]:
        if box["score"] is not None:
            index = int((box["time"] + 2e-3) / step)
            bars[index] = max(box["score"], bars.get(index, 0))
    return [(round(index * step, 3), round(step, 3), score) for index, score in bars.items()]


@dataclass
class DetectSwaps(DetectCommand):
    """`qnetjax detect`."""

    name = "qnetjax detect"
    heading = "Was a face swapped?"
    writing_flags = ("draw",)
    suffixes = SUFFIXES

    cropped: bool
    face_model: PathLike | None
    draw: bool

    def make_check(self) -> Check:
        return FaceCheck(self.model, self.face_model, self.cropped)

    def places(self, inputs: list[str]) -> list[str]:
        """Names the copy of `x.mp4` `x.mp4`, unless the copy of `x` has that name."""
        places = super().places(inputs)
        taken = {place.casefold() for place in places}
        return [p[:-4] if p.endswith(".mp4") and p[:-4].casefold() not in taken else p for p in places]

    def subfolders(self) -> dict[str, list[str]]:
        return {"drawn": [".png", ".mp4"] if self.draw else [], ATTACHMENTS: []}

    def blank(self) -> Result:
        return {"drawn": None, "score": None, "flagged": None, "seconds": None, "tracks": []}

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        found, card = super().examine(job)
        if not self.draw:
            return {"drawn": None} | found, card
        frames = _draw_boxes(Frames(job.path), found["tracks"], marks=found["flagged"] is not None)
        return {"drawn": job.write_copy("drawn", frames)} | found, card


def _draw_boxes(frames: Frames, tracks: Sequence[Result], marks: bool = True) -> Iterator[Frame]:
    """Yields the frames with each person's box and score at that moment. With `marks`, a high one is red."""
    for time, original in frames:
        pixels = original.copy()
        pen = max(min(original.shape[:2]) // 300, 1)
        for track in tracks:
            if not (seen := _seen_at(track["boxes"], time)):
                continue
            box, score = seen
            if score is None:
                colour, label = _GREY, "?"
            elif marks and score > THRESHOLD:
                colour, label = _RED, f"{score:.2f} !"
            else:
                colour, label = _WHITE, f"{score:.2f}"
            cv2.rectangle(pixels, box[:2], box[2:], colour, 2 * pen)
            corner = box[0], max(box[1] - 5 * pen, 14 * pen)
            text = f"{track['id']}: {label}"
            cv2.putText(pixels, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5 * pen, colour, pen, cv2.LINE_AA)
        yield time, pixels


def _seen_at(boxes: Sequence[Result], time: float) -> tuple[list[int], float | None] | None:
    """Returns a box and its score, or None while the face is lost. Between sightings it moves in a line."""
    index = bisect.bisect(boxes, time + 1e-3, key=lambda box: box["time"])
    if index == 0 or time - boxes[index - 1]["time"] > (1 if index == len(boxes) else 2) / RATE:
        return None
    near = boxes[index - 1 : index + 1]
    times, corners = [box["time"] for box in near], np.transpose([box["box"] for box in near])
    return [round(np.interp(time, times, values)) for values in corners], near[0]["score"]
