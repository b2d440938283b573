"""Makes splices on the fly from any photos. Pictures are uint8 (H, W, 3), and mattes float32 (H, W)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline import augmentations
from input_pipeline.augmentations import random_window
from input_pipeline.items import LabelledImage
from input_pipeline.media.pixels import Window
from input_pipeline.splices import cutouts
from input_pipeline.splices.cutouts import Cutout, SourcePhoto

_SMALLEST_AREA, _LARGEST_AREA = 0.015, 0.42  # the first piece's share of the picture
_PIECE_COUNTS = {1: 0.5, 2: 0.32, 3: 0.18}  # odds; more pieces teach more for the same work
_EDITS = {"background": 0.55, "healed": 0.3, "painted out": 0.15}  # with their odds


class Extras(NamedTuple):
    """The shares of the pictures that get each optional edit."""

    edits: float = 0.0  # These splices are a new background, a healed paste or a region painted out.
    captions: float = 0.0  # Captions are added, and are not marked as spliced.
    web: float = 0.0  # The picture is saved as WebP or AVIF.
    shallow: float = 0.0  # If the host has an object, everything behind it is out of focus.
    in_place: float = 0.0  # These splices cover a part of the host with a differently processed copy of it.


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
        sources: Sequence[SourcePhoto],
        class_names: Sequence[str] = (),
        blending: str = "mixed",
        extras: Extras | None = None,
    ) -> None:
        self.sources = sources
        self._blending = blending
        self._extras = extras or Extras()
        self._labels = {name: label for label, name in enumerate(class_names, start=1)}
        self._objects = cutouts.Objects(sources)

    def make(
        self, item: int, size: tuple[int, int], rng: Generator, *, spliced: bool = True, rescale: bool = True
    ) -> LabelledImage:
        """Makes a picture of (width, height) whose host is photo number `item`.

        Without `rescale` the host is a crop of the photo's pixels, enlarged only if the photo is too small.
        """
        source = self.sources[item]
        canvas = size
        if rescale and rng.random() >= 0.3:  # The forger works at another size than the detector sees.
            ratio = augmentations.log_uniform(rng, 0.65, 1.7)
            canvas = round(size[0] * ratio), round(size[1] * ratio)
        window, zoom = _host_window(source.pixels().shape[:2], canvas, rescale, rng)
        pixels = augmentations.resample(source.pixels()[window], canvas, rng)
        if source.instances and _happens(self._extras.shallow, rng):
            pixels = augmentations.shallow_focus(pixels, _subject_matte(source, window, canvas), rng)
        pixels = augmentations.before_splicing(pixels, rng)
        classes = None
        if self._labels and source.annotations is not None:
            classes = source.class_map(list(self._labels))[window]
            classes = cv2.resize(classes, canvas, interpolation=cv2.INTER_NEAREST_EXACT)

        matte = np.zeros(pixels.shape[:2], np.float32)
        if spliced:
            area = matte.size * rng.uniform(_SMALLEST_AREA**0.25, _LARGEST_AREA**0.25) ** 4
            edit = _choose(_EDITS, rng) if _happens(self._extras.edits, rng) else ""
            if _happens(self._extras.in_place, rng):
                pixels, matte = repasted(pixels, _subject_matte(source, window, canvas), area, rng, classes)
            elif edit == "background" and self._objects:
                # The object is so large that the host is only its new background.
                cutout = self._objects.cut(matte.size * rng.uniform(0.25, 0.9), rng)
                self._paste(cutout, pixels, matte, classes, rng)
            elif edit == "painted out":
                pixels, matte = painted_out(pixels, area / 2, rng)
            else:
                for _ in range(_choose(_PIECE_COUNTS, rng)):
                    cutout = self._cut(item, area, 1 / zoom, rng)
                    self._paste(cutout, pixels, matte, classes, rng, heal=edit == "healed")
                    area = matte.size * augmentations.log_uniform(rng, 0.015, 0.1)

        if _happens(self._extras.captions, rng):
            pixels = augmentations.captioned(pixels, rng)
        pixels = augmentations.after_splicing(pixels, size, rng)
        if _happens(self._extras.web, rng):
            pixels = augmentations.web_codec(pixels, rng)
        mask = cv2.resize(matte, size) > 0.4 if spliced else None
        if classes is not None:
            classes = cv2.resize(classes, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return LabelledImage(source.name, pixels, mask, classes)

    def _cut(self, host: int, area: float, host_scale: float, rng: Generator) -> Cutout:
        others = len(self.sources) - 1
        donor = self.sources[(host + 1 + int(rng.integers(max(others, 1)))) % len(self.sources)]
        scale = min(host_scale * augmentations.log_uniform(rng, 0.6, 1.5), 1.5)
        kind = rng.random()
        if self._objects and kind < 0.72:
            cutout = self._objects.cut(area, rng)
            return cutouts.refill(cutout, donor.pixels(), scale, rng) if kind < 0.08 else cutout
        # A piece of the host itself has the host's colours and subject, so only its seam shows.
        donor = self.sources[host] if kind > 0.93 else donor
        return cutouts.cut_region(donor.pixels(), area, scale, rng)

    def _paste(
        self,
        cutout: Cutout,
        pixels: np.ndarray,
        matte: np.ndarray,
        classes: np.ndarray | None,
        rng: Generator,
        heal: bool = False,
    ) -> None:
        """Gives a cutout its own history and pastes it, changing the picture, matte and classes in place."""
        cutout = cutouts.turn(replace(cutout, pixels=augmentations.before_splicing(cutout.pixels, rng)), rng)
        rows, piece_rows = _place(matte.shape[0], cutout.alpha.shape[0], rng)
        columns, piece_columns = _place(matte.shape[1], cutout.alpha.shape[1], rng)
        alpha = _BORDERS[self._blending](cutout.alpha, rng)[piece_rows, piece_columns]
        piece, under = cutout.pixels[piece_rows, piece_columns], pixels[rows, columns]
        if heal:
            share = rng.uniform(0.4, 1)
            piece = cv2.addWeighted(healed(piece, alpha, under), share, piece, 1 - share, 0)
        elif self._blending == "rough":
            piece = augmentations.tone(piece, rng, strength=2.5)
        elif self._blending == "realistic":
            piece = _match_light(piece, alpha > 0.5, under, rng.uniform(0.5, 0.8), rng.uniform(0.6, 0.9))
        elif rng.random() < 0.6:
            scene = under if rng.random() < 0.5 else pixels
            piece = _match_light(piece, alpha > 0.5, scene, rng.uniform(0, 0.6), rng.uniform(0.1, 0.8))
        pixels[rows, columns] = cv2.blendLinear(piece, under, alpha, 1 - alpha)
        matte[rows, columns] = np.maximum(matte[rows, columns], alpha)
        if classes is not None:
            classes[rows, columns][alpha > 0.5] = self._labels.get(cutout.category, 0)


def _host_window(
    shape: tuple[int, ...], canvas: tuple[int, int], rescale: bool, rng: Generator
) -> tuple[Window, float]:
    """Returns a random part of a photo of this shape, and how many times larger than the canvas it is."""
    sides = np.array(canvas[::-1], float)
    if rescale:
        sides[0] *= augmentations.log_uniform(rng, 0.87, 1.15)
    widest = (shape / sides).min()
    wanted = max(widest * rng.uniform(0.45, 1.1), 0.8) if rescale else 1
    zoom = min(wanted, widest)
    height, width = np.maximum((sides * zoom).astype(int), 1)
    return random_window(shape, height, width, rng), zoom


def _subject_matte(source: SourcePhoto, window: Window, canvas: tuple[int, int]) -> np.ndarray:
    """Returns the matte of the photo's largest object on the canvas, which is empty if it has none."""
    if not source.instances:
        return np.zeros(canvas[::-1], np.float32)
    mask = source.mask(max(source.instances, key=lambda each: each.area), source.pixels().shape)
    return cv2.resize(mask[window].astype(np.float32), canvas)


def _choose(odds: Mapping[Any, float], rng: Generator) -> Any:
    return rng.choice(list(odds), p=list(odds.values()))


def _happens(share: float, rng: Generator) -> bool:
    """Returns True for `share` of the calls. A share of 0 draws no number, and so changes no other draw."""
    return share > 0 and rng.random() < share


def _place(whole: int, piece: int, rng: Generator) -> tuple[slice, slice]:
    """Returns where a piece lies along one axis, and which part of it shows. Up to a fifth hangs over."""
    limits = sorted((-piece // 5, whole - piece + piece // 5))
    start = int(np.clip(rng.integers(limits[0], limits[1] + 1), 1 - piece, whole - 1))
    first, last = max(start, 0), min(start + piece, whole)
    return slice(first, last), slice(first - start, last - start)


def _match_light(
    piece: np.ndarray, inside: np.ndarray, scene: np.ndarray, light: float, colour: float
) -> np.ndarray:
    """Moves a piece's brightness, contrast and colour cast these shares of the way to the scene's."""
    ycc = cv2.cvtColor(piece, cv2.COLOR_RGB2YCrCb)
    mean, spread = cv2.meanStdDev(ycc, mask=inside.astype(np.uint8))
    goal_mean, goal_spread = cv2.meanStdDev(cv2.cvtColor(scene, cv2.COLOR_RGB2YCrCb))
    share = np.array([[light], [colour], [colour]])
    gain = ((goal_spread + 2) / (spread + 2)).clip(0.5, 1.6) ** share
    offset = mean + share * (goal_mean - mean) - gain * mean
    return cv2.cvtColor(cv2.transform(ycc, np.hstack([np.diag(gain[:, 0]), offset])), cv2.COLOR_YCrCb2RGB)


def healed(piece: np.ndarray, alpha: np.ndarray, under: np.ndarray) -> np.ndarray:
    """Spreads the step in colour at a piece's border over its inside, much as Poisson blending does."""
    rim = cv2.morphologyEx(np.pad(alpha, 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[1:-1, 1:-1, None]
    weighted = np.dstack([rim * (under.astype(np.float32) - piece), rim])
    reach = max(float(alpha.sum()) ** 0.5 / 16, 1)
    spread = sum(cv2.blur(weighted, (round(reach * k) | 1,) * 2) / k for k in (1.5, 4, 12, 32))
    return augmentations.to_bytes(piece + np.asarray(spread)[..., :3] / (np.asarray(spread)[..., 3:] + 1e-6))


def painted_out(pixels: np.ndarray, area: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Inpaints about `area` pixels, or heals them from elsewhere. Returns the picture and their matte."""
    shape = np.array(pixels.shape[:2])
    aspect = augmentations.log_uniform(rng, 0.5, 2) ** 0.5
    height, width = ((2 * area) ** 0.5 * np.array([aspect, 1 / aspect])).clip(4, 0.6 * shape).astype(int)
    window, other = (random_window(pixels.shape, height, width, rng) for _ in range(2))
    under = pixels[window]
    mask = cutouts.free_form(height, width, rng)
    alpha = _feathered_border(mask.astype(np.float32), rng)
    if rng.random() < 0.5:
        fill = cv2.inpaint(under, mask, 3, cv2.INPAINT_TELEA)
    else:
        fill = healed(pixels[other][:, ::-1], alpha, under)
    painted, matte = pixels.copy(), np.zeros(shape, np.float32)
    painted[window], matte[window] = cv2.blendLinear(fill, under, alpha, 1 - alpha), alpha
    return painted, matte


def repasted(
    pixels: np.ndarray, subject: np.ndarray, area: float, rng: Generator, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Covers a part with a slightly larger copy that has another history. Returns the picture and matte.

    Such a splice fits its scene, as a good forgery does. The part is `subject`, or else has `area` pixels.
    `classes` is changed in place.
    """
    shape, size = np.array(pixels.shape[:2]), pixels.shape[1::-1]
    if not 0.02 < subject.mean() < 0.5:
        height, width = np.minimum((2 * area) ** 0.5 * rng.uniform(0.75, 1.3, 2), shape).clip(4).astype(int)
        window = random_window(pixels.shape, height, width, rng)
        subject = np.zeros(shape, np.float32)
        outline = cutouts.free_form(height, width, rng)
        subject[window] = cutouts.snap(outline, pixels[window], height // 10 + 2)
    x, y, width, height = cv2.boundingRect((subject > 0.5).astype(np.uint8))
    move = cv2.getRotationMatrix2D((x + width / 2, y + height / 2), rng.normal(0, 4), rng.uniform(1.05, 1.3))
    copy = augmentations.before_splicing(augmentations.tone(pixels, rng, 0.7), rng)
    copy = cv2.warpAffine(copy, move, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    alpha = _any_border(cv2.warpAffine(subject, move, size, borderMode=cv2.BORDER_REPLICATE), rng)
    if classes is not None:
        moved = cv2.warpAffine(classes, move, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        np.copyto(classes, moved, where=alpha > 0.5)
    return cv2.blendLinear(copy, pixels, alpha, 1 - alpha), alpha


def _any_border(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """Gives a matte a hard, an anti-aliased or a feathered border."""
    way = rng.random()
    if way < 0.25:
        return (alpha > 0.5).astype(np.float32)
    if way < 0.55:
        return alpha
    return _blurred(alpha, rng.uniform(0.5, 1.3) if way < 0.88 else rng.uniform(1.3, 4))


def _aliased_border(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    """Gives a matte a hard border, in steps of one to three pixels."""
    step = int(rng.integers(1, 4))
    coarse = (alpha[::step, ::step] > 0.5).astype(np.float32)
    return coarse.repeat(step, 0).repeat(step, 1)[: alpha.shape[0], : alpha.shape[1]]


def _feathered_border(alpha: np.ndarray, rng: Generator) -> np.ndarray:
    return _blurred(alpha, rng.uniform(0.7, 1.8))


def _blurred(alpha: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs a matte inwards, so that little of the old background shows."""
    return ((cv2.GaussianBlur(alpha, (0, 0), sigma) - 0.15) / 0.85).clip(0, 1)


_BORDERS = {"mixed": _any_border, "rough": _aliased_border, "realistic": _feathered_border}
BLENDINGS = tuple(_BORDERS)
