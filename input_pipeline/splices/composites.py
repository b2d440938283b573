"""Splices made on the fly from any photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.splices import cutouts, history, shapes
from input_pipeline.splices.blending import healed, match_light, painted_out, repasted
from input_pipeline.splices.captions import captioned
from input_pipeline.splices.cutouts import Cutout
from input_pipeline.splices.labelled import Labelled
from input_pipeline.splices.sources import Source

_BORDERS = {"mixed": shapes.soften, "rough": shapes.alias, "realistic": shapes.feather}
BLENDINGS = tuple(_BORDERS)
_AREAS = 0.015, 0.42  # of the picture, for the first piece
_PIECES = (1, 2, 3), (0.5, 0.32, 0.18)  # counts and their odds; more pieces teach more for the same work
_EDITS = ("background", "healed", "painted out"), (0.55, 0.3, 0.15)


class Extras(NamedTuple):
    """Shares of the pictures."""

    edits: float = 0.0  # of the spliced: a new background, a healed paste or a region painted out
    captions: float = 0.0  # which are not marked as spliced
    web: float = 0.0  # saved as WebP or AVIF
    shallow: float = 0.0  # of the hosts that have an object: all behind it is out of focus
    in_place: float = 0.0  # of the spliced: a part of the host, with another history, covers itself


class Composer:
    """Makes pictures whose hosts and donors all come from `sources`.

    A spliced and an untouched picture go through the same steps but for the pasting, so that their JPEG
    history, sharpness and colour say nothing about the label.

    `blending` is how carefully pieces are pasted. A `rough` one has an aliased border and the wrong light and
    colour, as in FantasticReality's Rough split. A `realistic` one is feathered and matched to the scene
    around it. `mixed` has both, and all between.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        class_names: Sequence[str] = (),
        blending: str = "mixed",
        extras: Extras | None = None,
    ) -> None:
        self.sources, self._blending, self._extras = sources, blending, extras or Extras()
        self._labels = {name: label for label, name in enumerate(class_names, start=1)}
        self._objects = cutouts.Objects(sources)

    def make(self, item: int, size: tuple[int, int], rng: Generator, *, spliced: bool = True) -> Labelled:
        """A picture of (width, height) with photo `item` as its host."""
        source = self.sources[item]
        # The forger works at another size than the detector sees.
        ratio = 1.0 if rng.random() < 0.3 else history.log_uniform(rng, 0.65, 1.7)
        canvas = round(size[0] * ratio), round(size[1] * ratio)
        pixels, classes, scale, subject = self._host(source, canvas, rng)
        matte = np.zeros(pixels.shape[:2], np.float32)
        if spliced:
            area = matte.size * rng.uniform(_AREAS[0] ** 0.25, _AREAS[1] ** 0.25) ** 4
            edit = rng.choice(_EDITS[0], p=_EDITS[1]) if _happens(self._extras.edits, rng) else ""
            if _happens(self._extras.in_place, rng):
                pixels, matte = repasted(pixels, subject(), area, rng, classes)
            elif edit == "background" and self._objects:
                self._paste(self._subject(canvas, rng), pixels, matte, classes, rng)
            elif edit == "painted out":
                pixels, matte = painted_out(pixels, area / 2, rng)
            else:
                for _ in range(rng.choice(_PIECES[0], p=_PIECES[1])):
                    self._paste(
                        self._cut(item, area, scale, rng), pixels, matte, classes, rng, edit == "healed"
                    )
                    area = matte.size * history.log_uniform(rng, 0.015, 0.1)

        if _happens(self._extras.captions, rng):
            pixels = captioned(pixels, rng)
        pixels = history.later_life(pixels, size, rng)
        if _happens(self._extras.web, rng):
            pixels = history.served(pixels, rng)
        mask = cv2.resize(matte, size) > 0.4 if spliced else None
        if classes is not None:
            classes = cv2.resize(classes, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return Labelled(source.name, pixels, mask, classes)

    def _host(
        self, source: Source, canvas: tuple[int, int], rng: Generator
    ) -> tuple[np.ndarray, np.ndarray | None, float, Callable[[], np.ndarray]]:
        """A part of the photo at the canvas's size, its class map, its scale and its subject's matte."""

        def subject() -> np.ndarray:
            if not source.instances:
                return np.zeros(canvas[::-1], np.float32)
            mask = source.mask(max(source.instances, key=lambda each: each.area), photo.shape)
            return cv2.resize(mask[window].astype(np.float32), canvas)

        photo = source.pixels()
        shape = np.array(canvas[::-1]) * (history.log_uniform(rng, 0.87, 1.15), 1)
        widest = (photo.shape[:2] / shape).min()
        zoom = min(max(widest * rng.uniform(0.45, 1.1), 0.8), widest)
        height, width = np.maximum((shape * zoom).astype(int), 1)
        top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
        window = np.s_[top : top + height, left : left + width]
        pixels = history.resample(photo[window], canvas, rng)
        if source.instances and _happens(self._extras.shallow, rng):
            pixels = history.shallow_focus(pixels, subject(), rng)
        pixels = history.earlier_life(pixels, rng)
        if not self._labels or source.annotations is None:
            return pixels, None, 1 / zoom, subject

        classes = source.class_map(list(self._labels))
        classes = cv2.resize(classes[window], canvas, interpolation=cv2.INTER_NEAREST_EXACT)
        return pixels, classes, 1 / zoom, subject

    def _subject(self, canvas: tuple[int, int], rng: Generator) -> Cutout:
        """An object so large that the host is only its new background."""
        cutout = self._objects.cut(canvas[0] * canvas[1] * rng.uniform(0.25, 0.9), rng)
        return cutouts.turn(replace(cutout, pixels=history.earlier_life(cutout.pixels, rng)), rng)

    def _cut(self, host: int, area: float, host_scale: float, rng: Generator) -> Cutout:
        others = len(self.sources) - 1
        donor = self.sources[(host + 1 + int(rng.integers(max(others, 1)))) % len(self.sources)]
        scale = min(host_scale * history.log_uniform(rng, 0.6, 1.5), 1.5)
        kind = rng.random()
        if self._objects and kind < 0.72:
            cutout = self._objects.cut(area, rng)
            if kind < 0.08:
                cutout = cutouts.refill(cutout, donor.pixels(), scale, rng)
        else:
            # A piece of the host itself has the host's colours and subject, so only its seam shows.
            donor = self.sources[host] if kind > 0.93 else donor
            cutout = cutouts.cut_region(donor.pixels(), area, scale, rng)
        return cutouts.turn(replace(cutout, pixels=history.earlier_life(cutout.pixels, rng)), rng)

    def _paste(
        self,
        cutout: Cutout,
        pixels: np.ndarray,
        matte: np.ndarray,
        classes: np.ndarray | None,
        rng: Generator,
        heal: bool = False,
    ) -> None:
        """Changes the picture, its matte and its class map in place."""
        (rows, piece_rows), (columns, piece_columns) = (
            _place(whole, piece, rng) for whole, piece in zip(matte.shape, cutout.alpha.shape, strict=True)
        )
        alpha = _BORDERS[self._blending](cutout.alpha, rng)[piece_rows, piece_columns]
        piece, under = cutout.pixels[piece_rows, piece_columns], pixels[rows, columns]
        if heal:
            share = rng.uniform(0.4, 1)
            piece = cv2.addWeighted(healed(piece, alpha, under), share, piece, 1 - share, 0)
        elif self._blending == "rough":
            piece = history.tone(piece, rng, strength=2.5)
        elif self._blending == "realistic":
            piece = match_light(piece, alpha > 0.5, under, rng.uniform(0.5, 0.8), rng.uniform(0.6, 0.9))
        elif rng.random() < 0.6:
            scene = under if rng.random() < 0.5 else pixels
            piece = match_light(piece, alpha > 0.5, scene, rng.uniform(0, 0.6), rng.uniform(0.1, 0.8))
        pixels[rows, columns] = cv2.blendLinear(piece, under, alpha, 1 - alpha)
        matte[rows, columns] = np.maximum(matte[rows, columns], alpha)
        if classes is not None:
            classes[rows, columns][alpha > 0.5] = self._labels.get(cutout.category, 0)


def _happens(share: float, rng: Generator) -> bool:
    """A share of 0 draws no number, and so changes no other choice."""
    return share > 0 and rng.random() < share


def _place(whole: int, piece: int, rng: Generator) -> tuple[slice, slice]:
    """Where a piece lies along one axis, and which part of it shows. Up to a fifth hangs over the frame."""
    limits = sorted((-piece // 5, whole - piece + piece // 5))
    start = int(np.clip(rng.integers(limits[0], limits[1] + 1), 1 - piece, whole - 1))
    first, last = max(start, 0), min(start + piece, whole)
    return slice(first, last), slice(first - start, last - start)
