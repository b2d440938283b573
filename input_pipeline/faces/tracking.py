"""Follows each face from frame to frame by its motion, size and look, and says which can be judged.

It recognises nobody.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from forensics_base.errors import BadFile
from input_pipeline.faces.crops import Face, crop, faces_in
from input_pipeline.faces.finder import Box, Finder, Profile, coarser
from input_pipeline.media.pixels import at_most, resize
from input_pipeline.media.video import Frame

RATE = 5  # frames that are searched for faces, a second
RATES = range(RATE, 61, RATE)  # that a model may ask for
MARGIN = 1.3  # of a track's crops
PATIENCE = 2.0  # seconds for which a lost face is waited for
SMALLEST_FACE = 32  # pixels
TOO_SMALL = f"Too small to judge: under {SMALLEST_FACE} pixels."
_FEWEST_SIGHTINGS = 3
_LEAST_DETAIL = 0.16  # about that of a crop enlarged from 14 pixels
_LARGEST_CROP = 256
_WORST_MATCH = 2.2
_STEADY = 0.15  # of a face's side: how far its box may move over the frames that skimming passes
_SAME_LOOK = 0.85  # the correlation of two thumbnails, under which a passed frame is searched after all
_ANOTHER_FACE = 0.5  # a change of look that a person hardly ever makes from one search to the next


class Sighting(NamedTuple):
    """A track's face in one searched frame."""

    track: int
    time: float
    face: Face
    between: Sequence[tuple[float, Face]] = ()  # in the frames since the last search, if that found it too


def slot(time: float, rate: int = RATE) -> int:
    """Numbers the spans of 1/rate seconds. `Frames` gives the first frame of each."""
    return int(time * rate + 1e-3)


def follow(
    frames: Iterable[Frame],
    finder: Finder | None,
    on_cut: Callable[[float], object] = lambda time: None,
    skim: bool = False,
) -> Iterator[Sighting]:
    """Yields the faces in order of time. Tracks are numbered from 1, and a cut ends them all.

    More than `RATE` frames a second give the same tracks: from one search to the next, a box moves in a line.
    With `skim` it does so over two of three searches too, as long as every face stays as it was.
    """
    numbers = itertools.count(1)
    live: list[_Track] = []
    searched, last_scene, last_size = -1.0, None, np.ones(2)  # of the last searched frame

    def search(pixels: np.ndarray) -> list[Face]:
        return faces_in(pixels, finder and coarser(finder), MARGIN, name=frames)

    moments = _moments(frames)
    found = _skimmed(moments, search) if skim else ((each, search(each.pixels)) for each in moments)
    for (time, pixels, passed), faces in found:
        scene = cv2.resize(pixels, (32, 32), interpolation=cv2.INTER_AREA)
        if last_scene is not None and _is_cut(last_scene, scene):
            on_cut(time)
            live = []
        live = [track for track in live if time - track.time <= PATIENCE]
        size = np.array(pixels.shape[1::-1])
        scale = size / last_size
        for track in live:  # a stream may change its resolution
            track.rescale(scale)
        seen = [_Track.of(face, time) for face in faces]
        costs = np.reshape([[track.cost(new) for new in seen] for track in live], (len(live), len(seen)))
        between = {}
        for old, new in _cheapest_pairs(costs.clip(max=_WORST_MATCH)):
            if costs[old, new] < _WORST_MATCH:
                seen[new].continues(live[old])
                if live[old].time == searched and (scale == 1).all():
                    between[seen[new].number] = _between(live[old], seen[new], passed)
        for track, face in zip(seen, faces, strict=True):
            track.number = track.number or next(numbers)
            yield Sighting(track.number, time, _bounded(face), between.get(track.number, ()))
        live = list({track.number: track for track in (*live, *seen)}.values())
        searched, last_scene, last_size = time, scene, size


class _Moment(NamedTuple):
    """The first frame of a slot."""

    time: float
    pixels: np.ndarray
    passed: list[Frame]  # the other frames of the slot before


_Found = tuple[_Moment, list[Face]]


def _moments(frames: Iterable[Frame]) -> Iterator[_Moment]:
    passed: list[Frame] = []
    for _, group in itertools.groupby(frames, lambda frame: slot(frame[0])):
        yield _Moment(*next(group), passed)
        passed = list(group)  # noqa: B031  # These are the rest of the group.


def _skimmed(moments: Iterator[_Moment], search: Callable[[np.ndarray], list[Face]]) -> Iterator[_Found]:
    """Searches every third moment, so a face that is missed altogether was too brief to judge."""
    last = None
    while group := list(itertools.islice(moments, _FEWEST_SIGHTINGS if last else 1)):
        try:
            end = group[-1], search(group[-1].pixels)
        except BadFile:  # The frames before a crowd still count.
            yield from ((moment, search(moment.pixels)) for moment in group[:-1])
            raise
        for moment in group[:-1]:
            faces = _interpolated(last, end, moment) if last else None
            yield moment, search(moment.pixels) if faces is None else faces
        yield (last := end)


def _interpolated(before: _Found, after: _Found, moment: _Moment) -> list[Face] | None:
    """Returns the faces between two searches, or None unless each is in its place and looks the same."""
    (start, olds), (end, news) = before, after
    if len(olds) != len(news) or not start.pixels.shape == moment.pixels.shape == end.pixels.shape:
        return None
    faces, share = [], (moment.time - start.time) / (end.time - start.time)
    for old in olds:
        new = min(news, key=lambda face: np.abs(np.subtract(face.box, old.box)).max())
        if np.abs(np.subtract(new.box, old.box)).max() > _STEADY * old.box.side:
            return None
        face = _face_between(old.box, new.box, share, moment.pixels, type(old.box))
        look = resize(face.pixels, 24, 24)[2:-2, 2:-2]
        likeness = (
            cv2.matchTemplate(resize(x.pixels, 24, 24), look, cv2.TM_CCOEFF_NORMED) for x in (old, new)
        )
        if type(old.box) is not type(new.box) or min(each.max() for each in likeness) < _SAME_LOOK:
            return None
        faces.append(face)
    return faces


def _face_between(old: Box, new: Box, share: float, pixels: np.ndarray, kind: type[Box] = Box) -> Face:
    corners = old + np.subtract(new, old) * share
    return crop(pixels, kind(*corners.round().astype(int).tolist()), MARGIN)


def _cheapest_pairs(costs: np.ndarray) -> Iterable[tuple[int, int]]:
    if not costs.size:
        return ()
    from scipy.optimize import linear_sum_assignment  # slow to import, and a photo does without

    return zip(*linear_sum_assignment(costs), strict=True)


def _between(old: "_Track", new: "_Track", frames: Sequence[Frame]) -> list[tuple[float, Face]]:
    if min(old.box.side, new.box.side) < SMALLEST_FACE:
        return []
    return [
        (time, _bounded(_face_between(old.box, new.box, (time - old.time) / (new.time - old.time), pixels)))
        for time, pixels in frames
    ]


def _bounded(face: Face) -> Face:
    return face._replace(pixels=at_most(face.pixels, _LARGEST_CROP))


@dataclass
class _Track:
    """Holds where a face was last seen, and how it looked."""

    time: float
    box: Box
    centre: np.ndarray
    side: float
    colours: np.ndarray
    look: np.ndarray  # a thumbnail
    velocity: np.ndarray | None = None
    number: int = 0

    @classmethod
    def of(cls, face: Face, time: float) -> "_Track":
        centre = np.reshape(face.box, (2, 2)).mean(0)
        return cls(time, face.box, centre, face.box.side, _colours(face.pixels), resize(face.pixels, 24, 24))

    def rescale(self, scale: np.ndarray) -> None:
        self.centre, self.side = self.centre * scale, self.side * float(scale.min())
        self.velocity = None if self.velocity is None else self.velocity * scale

    def cost(self, new: "_Track") -> float:
        gap = new.time - self.time
        expected = self.centre + (0 if self.velocity is None else self.velocity * gap)
        moved = float(np.linalg.norm(new.centre - expected)) / self.side / (0.8 + min(gap, 1))
        cost = moved + 1.5 * abs(np.log(new.side / self.side)) + 2 * _unlike(self.colours, new.colours)
        return cost if cost < _WORST_MATCH and not _is_another_face(self.look, new.look) else _WORST_MATCH

    def continues(self, old: "_Track") -> None:
        velocity = (self.centre - old.centre) / max(self.time - old.time, 1 / RATE)
        self.velocity = velocity if old.velocity is None else (velocity + old.velocity) / 2
        self.number, self.colours = old.number, 0.7 * old.colours + 0.3 * self.colours


def _colours(pixels: np.ndarray) -> np.ndarray:
    counts = cv2.calcHist([at_most(pixels, 48)], [0, 1, 2], None, [6, 6, 6], [0, 256] * 3).ravel()
    return counts / counts.sum()


def _unlike(a: np.ndarray, b: np.ndarray) -> float:
    """Returns the Hellinger distance of two histograms."""
    return float(np.sqrt(max(1 - np.sqrt(a * b).sum(), 0)))


def _is_another_face(a: np.ndarray, b: np.ndarray) -> bool:
    """A turn of the head changes only the layout, and a shadow mostly the colours."""
    colours = _unlike(_colours(a), _colours(b))
    layout = 1 - cv2.matchTemplate(a, b[3:-3, 3:-3], cv2.TM_CCOEFF_NORMED).max()
    return bool(min(layout, colours) > 0.4 * _ANOTHER_FACE and layout + colours > _ANOTHER_FACE)


def _is_cut(a: np.ndarray, b: np.ndarray) -> bool:
    """Both layout and colours change. A fast pan changes only the first, and a flash mostly the second."""
    layout = cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED).item()
    return layout < 0.5 and _unlike(_colours(a), _colours(b)) > 0.3


def flaw(face: Face) -> str | None:
    """Returns why one face cannot be judged, if so."""
    if face.box.side < SMALLEST_FACE:
        return TOO_SMALL
    if isinstance(face.box, Profile):
        return "Turned too far away to judge."
    return "Too blurred to judge." if _detail(face.pixels) < _LEAST_DETAIL else None


def why_not_judged(flaws: Sequence[str | None], seconds: float) -> str | None:
    """Returns why a track cannot be judged, from each of its faces' flaws and the length of its video."""
    if flaws.count(None) >= (_FEWEST_SIGHTINGS if seconds >= 1 else max(len(flaws) / 2, 1)):
        return None
    commonest = Counter(filter(None, flaws)).most_common(1)
    return commonest[0][0] if commonest else "Seen too briefly to judge."


def _detail(pixels: np.ndarray) -> float:
    """Returns fine contrast over coarse, so that a dark or a pale face counts like any other."""
    grey = resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 64, 64).astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma)[8:-8, 8:-8] for sigma in (0.6, 1.2, 4))
    return float((np.abs(fine - middle).mean() + 0.05) / (np.abs(middle - coarse).mean() + 0.05))
