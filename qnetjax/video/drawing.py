"""The frames of a video or photo, with each person's box and score at that moment drawn in."""

import bisect
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from forensics_core.reports.ranking import THRESHOLD
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.video import Frame, Frames
from qnetjax.video.people import Result

_RED, _WHITE, _GREY = (235, 45, 35), (255, 255, 255), (160, 160, 160)


def drawn(frames: Frames, tracks: Sequence[Result]) -> Iterator[Frame]:
    for time, original in frames:
        pixels, pen = original.copy(), max(min(original.shape[:2]) // 300, 1)
        for track in tracks:
            if seen := _seen_at(track["boxes"], time):
                box, score = seen
                colour = _GREY if score is None else _RED if score > THRESHOLD else _WHITE
                text = f"{track['id']}: {'?' if score is None else format(score, '.2f')}" + " !" * (
                    colour == _RED
                )
                cv2.rectangle(pixels, box[:2], box[2:], colour, 2 * pen)
                place = box[0], max(box[1] - 5 * pen, 14 * pen)
                cv2.putText(
                    pixels, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5 * pen, colour, pen, cv2.LINE_AA
                )
        yield time, pixels


def _seen_at(boxes: Sequence[Result], time: float) -> tuple[list[int], float | None] | None:
    """Box and score. Between two sightings the box moves in a line. It is hidden while the face is lost."""
    index = bisect.bisect(boxes, time + 1e-3, key=lambda box: box["time"])
    if index == 0 or time - boxes[index - 1]["time"] > (1 if index == len(boxes) else 2) / RATE:
        return None
    near = boxes[index - 1 : index + 1]
    times, corners = [box["time"] for box in near], np.transpose([box["box"] for box in near])
    return [round(np.interp(time, times, values)) for values in corners], near[0]["score"]
