"""How one image is scored: by the strict protocol or the paper's, and after any degradation.

docs/evaluation.md defines the figures. Pictures are uint8 (H, W, 3).
"""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from forensics_base.errors import UsageError
from forensics_core.metrics import THRESHOLD, Ranking
from input_pipeline.items import Item, LabelledImage
from input_pipeline.media.images import Photo, encode, read_photo
from input_pipeline.media.pixels import as_stored, at_most, resize, upright
from magjax.baselines.classical import why_blind
from magjax.methods import Detection, Method
from magjax.overlays import to_grey

PAPER_SIDE = 512
RECALLS = np.linspace(0.01, 1, 100)  # The report's curves have the precision at these recalls.
_EQUAL_REGIONS = 0.45, 0.55  # Between these shares of the image, either region could be the splice.
_CASES = 3  # The report shows this many of each method's best images, and of its worst.
_THUMBNAIL = 320


def constant(pixels: np.ndarray) -> Detection:
    """Flags everything, so its AP and IoU are the spliced share of the image."""
    return Detection(np.ones(pixels.shape[:2], np.float32), 1.0)


def centre_blob(pixels: np.ndarray) -> Detection:
    """Marks the centre, by a Gaussian whose σ is a quarter of each side."""
    down, across = (np.exp(-2 * np.linspace(-1, 1, side, dtype=np.float32) ** 2) for side in pixels.shape[:2])
    return Detection(np.outer(down, across), 1.0)


FLOORS = {"constant": constant, "centre_blob": centre_blob}


class Truth(NamedTuple):
    """An upright mask, with the pixels that it leaves undecided."""

    mask: np.ndarray
    ignored: np.ndarray | None

    def against(self, map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the map's and the mask's pixels that count."""
        return (map, self.mask) if self.ignored is None else (map[~self.ignored], self.mask[~self.ignored])


@dataclass
class Trial:
    """One image, with all that the methods share of it."""

    set: str
    image: LabelledImage
    seen: Photo  # the image after any degradation
    item: Item

    @functools.cached_property
    def truth(self) -> Truth:
        """The mask at its native size."""
        planes = self.image.mask, self.image.ignored
        return Truth._make(None if each is None else upright(each, self.image.orientation) for each in planes)

    @functools.cached_property
    def paper_truth(self) -> Truth:
        """The mask at the paper's size."""
        return Truth._make(None if each is None else at_paper_size(each) for each in self.truth)

    @functools.cached_property
    def square(self) -> np.ndarray:
        """What a method sees under the paper's protocol."""
        side, orientation = PAPER_SIDE, self.image.orientation
        return as_stored(resize(upright(self.seen.pixels, orientation), side, side), orientation)


class Contender(NamedTuple):
    """A method, a floor or another tool's maps or scores, as the evaluation calls it."""

    examine: Callable[[Trial, np.ndarray], Detection]  # from stored pixels to an upright map, or `BadFile`
    function_name: str = ""  # This tells CFA and DCT from the others, whatever the user has named them.
    gives_map: bool = True  # Without one, it gets no figures of pixels.


def method_contender(method: Method) -> Contender:
    """Returns the contender that runs a method."""

    def examine(trial: Trial, pixels: np.ndarray) -> Detection:
        image, (height, width) = trial.image, pixels.shape[:2]
        subject = image.name
        if pixels.shape != image.pixels.shape:
            subject += f" resized to {width}×{height}"
        transparent = image.transparent
        if transparent is not None:
            transparent = resize(transparent * np.uint8(255), height, width) > 0
        return method.on_photo(Photo(pixels, image.orientation, {}, transparent=transparent), subject)

    is_classical = getattr(method.function, "__module__", "") == why_blind.__module__
    return Contender(examine, method.function.__name__ if is_classical else "", method.gives_map)


class Case(NamedTuple):
    """One image in the report, as thumbnails of the image, its mask and a method's map."""

    ap: float
    name: str
    pictures: list[np.ndarray]


@dataclass
class Gallery:
    """What the report draws of one method: its mean precision-recall curve, and its best and worst cases."""

    count: int = 0
    precision_sums: np.ndarray = field(default_factory=lambda: np.zeros_like(RECALLS))
    cases: list[Case] = field(default_factory=list)  # the best first

    def add(self, trial: Trial, map: np.ndarray, ranking: Ranking) -> None:
        """Adds an image to the curve, and keeps its thumbnails while it is among the best or the worst."""
        self.count += 1
        self.precision_sums += precisions(ranking)
        ap = ranking.average_precision()
        if len(self.cases) == 2 * _CASES and self.cases[_CASES].ap <= ap <= self.cases[_CASES - 1].ap:
            return
        image, (mask, ignored) = trial.image, trial.truth
        shown = mask * np.uint8(255) if ignored is None else np.where(ignored, 128, mask * 255).astype("u1")
        planes = upright(image.pixels, image.orientation), shown, to_grey(map)
        case = Case(ap, image.name, [at_most(plane, _THUMBNAIL) for plane in planes])
        self.cases = sorted([*self.cases, case], key=lambda case: -case.ap)
        del self.cases[_CASES:-_CASES]


def judge(name: str, contender: Contender, gallery: Gallery, paper: bool, trial: Trial) -> dict[str, Any]:
    """Returns a method's score and figures on one image, and the reason if it could see nothing there."""
    image = trial.image
    detection = contender.examine(trial, image.pixels if name in FLOORS else trial.seen.pixels)
    row: dict[str, Any] = {"score": detection.score}
    if image.mask is not None and contender.gives_map:
        kinder = {}
        if paper:  # This comes first, so that a fault in it leaves no trace in the gallery.
            square_map = contender.examine(trial, trial.square).map
            kinder = paper_figures(*trial.paper_truth.against(square_map))
        map = resize(detection.map, *trial.truth.mask.shape)
        ranking = Ranking.of(*trial.truth.against(map))
        gallery.add(trial, map, ranking)
        row |= strict_figures(ranking) | kinder
    if detection.score <= THRESHOLD and (reason := why_blind(contender.function_name, trial.seen)):
        row["blind"] = reason
    return row


def strict_figures(ranking: Ranking) -> dict[str, float]:
    """Returns the figures of a map at its native size. A wholly spliced image has no AUC."""
    ap = ranking.average_precision()
    either = max(ap, ranking.with_inverse_scores().average_precision())
    figures = {"ap": ap, "f1": ranking.f1(), "iou": ranking.iou(), "ap_better_sign": either}
    if ranking.negatives.any():
        figures["pixel_auc"] = ranking.auc()
    return figures


def precisions(ranking: Ranking) -> np.ndarray:
    """Returns the precision at the first threshold that reaches each of `RECALLS`."""
    recall, precision = ranking.curve
    return precision[recall.searchsorted(RECALLS)]


def at_paper_size(mask: np.ndarray) -> np.ndarray:
    """Resizes a boolean mask to 512×512."""
    return resize(mask * np.uint8(255), PAPER_SIDE, PAPER_SIDE) > 127


def paper_figures(map: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Returns the paper's figures of the pixels at 512×512, or none if only one region is left there."""
    share = truth.mean() if truth.size else 0
    if share in (0, 1):
        return {}
    ranking = Ranking.of(map, truth if share <= 0.5 else ~truth)
    ap = either = ranking.average_precision()
    if _EQUAL_REGIONS[0] <= share <= _EQUAL_REGIONS[1]:
        either = max(ap, ranking.with_inverse_truth().average_precision())
    return {"paper_map": ap, "paper_p_map": either, "paper_ciou": ranking.best_class_iou()}


def _jpeg(pixels: np.ndarray, quality: float) -> np.ndarray:
    return _saved_as_jpeg(pixels, quality).pixels


def _saved_as_jpeg(pixels: np.ndarray, quality: float) -> Photo:
    return read_photo(encode(pixels, "JPEG", quality=round(quality)))


def _scale(pixels: np.ndarray, factor: float) -> np.ndarray:
    return resize(pixels, *(max(round(side * factor), 1) for side in pixels.shape[:2]))


def _blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def _noise(pixels: np.ndarray, sigma: float) -> np.ndarray:
    rng = np.random.default_rng(zlib.crc32(pixels.tobytes()))  # The images' order must not matter.
    return (pixels + sigma * rng.standard_normal(pixels.shape, np.float32)).round().clip(0, 255).astype("u1")


class Degradation(NamedTuple):
    """One kind of step that a picture may go through before a method sees it."""

    apply: Callable[[np.ndarray, float], np.ndarray]
    lowest: float
    highest: float
    sweep: tuple[float, ...]  # the levels of --robustness, from mild to harsh
    title: str


DEGRADATIONS = {
    "jpeg": Degradation(_jpeg, 1, 100, (90, 70, 50, 30), "JPEG quality"),
    "scale": Degradation(_scale, 0.01, 2, (0.75, 0.5, 0.25), "scale"),
    "blur": Degradation(_blur, 0.1, 20, (0.5, 1, 2), "Gaussian blur, σ in pixels"),
    "noise": Degradation(_noise, 0, 100, (2, 5, 10), "Gaussian noise, σ in grey levels"),
}
_RECIPES = {"messenger": "scale:0.5,jpeg:75", "screenshot": "scale:1.37"}


def degradation(recipe: str) -> Callable[[np.ndarray], np.ndarray]:
    """Returns the function for a recipe's name, or for steps such as `scale:0.5,jpeg:75`, or for none."""
    steps = _steps(recipe)

    def degrade(pixels: np.ndarray) -> np.ndarray:
        for name, level in steps:
            pixels = DEGRADATIONS[name].apply(pixels, level)
        return pixels

    return degrade


def degraded(image: LabelledImage, recipe: str) -> Photo:
    """Returns an image after a recipe. It then has JPEG tables only if that was the last step."""
    header = {} if recipe else dict(image.header)
    match _steps(recipe):
        case [*_, ("jpeg", quality)]:
            header = _saved_as_jpeg(np.zeros((8, 8, 3), np.uint8), quality).header
    return Photo(degradation(recipe)(image.pixels), image.orientation, {}, header=header)


def _steps(recipe: str) -> list[tuple[str, float]]:
    steps = []
    for step in filter(None, _RECIPES.get(recipe, recipe).split(",")):
        name, _, level = step.partition(":")
        kind = DEGRADATIONS.get(name)
        is_number = level.replace(".", "", 1).isdecimal()
        if not (kind and is_number and kind.lowest <= float(level) <= kind.highest):
            names = ", ".join(_RECIPES)
            ranges = ", ".join(f"{key}:{each.lowest} to {each.highest}" for key, each in DEGRADATIONS.items())
            raise UsageError(f"--degrade cannot do {step!r}. It takes {names}, or steps from {ranges}.")
        steps.append((name, float(level)))
    return steps
