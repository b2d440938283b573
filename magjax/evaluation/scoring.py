"""One pass over a labelled set. It holds one image at a time, and keeps only numbers and a few thumbnails."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from forensics_base.errors import BadFile
from forensics_base.progress import progress
from forensics_core.evaluation import Row, Scores
from forensics_core.metrics import Ranking
from input_pipeline.media.images import as_stored, upright
from input_pipeline.media.mask_rules import is_figure
from input_pipeline.media.resizing import at_most, resize
from input_pipeline.splices.labelled import Labelled, LabelledSet
from magjax.detection.regions import to_grey
from magjax.evaluation import protocols
from magjax.evaluation.degradations import degradation
from magjax.evaluation.methods import FLOORS, Contender

_CASES = 3  # kept at each end
_THUMBNAIL = 320


class Case(NamedTuple):
    ap: float
    name: str
    pictures: list[np.ndarray]  # the image, its mask and the map


class Truth(NamedTuple):
    """Upright, as maps are."""

    mask: np.ndarray
    ignored: np.ndarray | None

    def against(self, map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The map's and the mask's pixels that count."""
        return (map, self.mask) if self.ignored is None else (map[~self.ignored], self.mask[~self.ignored])


@dataclass
class Trial:
    """One image, with what all methods share of it."""

    image: Labelled
    seen: np.ndarray  # its pixels, degraded

    @cached_property
    def truth(self) -> Truth:
        planes = self.image.mask, self.image.ignored
        return Truth._make(
            None if plane is None else upright(plane, self.image.orientation) for plane in planes
        )

    @cached_property
    def paper_truth(self) -> Truth:
        return Truth._make(None if plane is None else protocols.at_paper_size(plane) for plane in self.truth)

    @cached_property
    def square(self) -> np.ndarray:
        side, orientation = protocols.PAPER_SIDE, self.image.orientation
        return as_stored(resize(upright(self.seen, orientation), side, side), orientation)


@dataclass
class Gallery:
    """What the report draws of one method."""

    count: int = 0
    precision_sums: np.ndarray = field(default_factory=lambda: np.zeros_like(protocols.RECALLS))
    cases: list[Case] = field(default_factory=list)  # best first

    def consider(self, trial: Trial, map: np.ndarray, ap: float) -> None:
        if len(self.cases) == 2 * _CASES and self.cases[_CASES].ap <= ap <= self.cases[_CASES - 1].ap:
            return
        image, (mask, ignored) = trial.image, trial.truth
        shown = mask * np.uint8(255) if ignored is None else np.where(ignored, 128, mask * 255).astype("u1")
        planes = upright(image.pixels, image.orientation), shown, to_grey(map)
        case = Case(ap, image.name, [at_most(plane, _THUMBNAIL) for plane in planes])
        self.cases = sorted([*self.cases, case], key=lambda case: -case.ap)
        del self.cases[_CASES:-_CASES]


def score(
    images: LabelledSet,
    methods: Sequence[Contender],
    recipe: str,
    *,
    paper: bool,
    title: str = "",
    quiet: bool = False,
) -> tuple[Scores, dict[str, Gallery]]:
    """`recipe` degrades what the methods see. Their maps are brought back to the mask's size."""
    degrade, scores = degradation(recipe), Scores(images.notes, quiet=quiet)
    galleries = {method.name: Gallery() for method in methods}
    grounds = []  # whether each mask marks what looks like the ground, and not the figure on it
    for kind, name, image in _each(images, title):
        if isinstance(image, str):
            scores.leave_out(image)
        elif image.mask is not None and not image.mask.all():
            grounds.append(is_figure(~image.mask))
        trial = image if isinstance(image, str) else Trial(image, degrade(image.pixels))
        for method in methods:
            row: Row = {"method": method.name, "path": name, "kind": kind, "error": None}
            try:
                if isinstance(trial, str):
                    raise BadFile(trial)
                row |= _figures(method, trial, paper, galleries[method.name])
            except BadFile as error:
                row["error"] = str(error)
            scores.add(method.name, row)
    if 2 * sum(grounds) > len(grounds):
        doubt = (
            f"{sum(grounds)} of {len(grounds)} masks mark most of the picture and of its border, so they may "
            "be read the wrong way round. If black is the splice, give --mask_rule=dark."
        )
        scores.notes = (*scores.notes, doubt)
        if not quiet:
            logging.getLogger("magjax").warning("%s: %s", title, doubt)
    scores.rows = [row for rows in scores.by_method.values() for row in rows]  # stored by method
    return scores, galleries


def _each(images: LabelledSet, title: str) -> Iterator[tuple[str, str | None, Labelled | str]]:
    """Each image's kind and name, with the image or else the reason why it cannot be used."""
    for name, sentence in zip_longest(images.skipped_names, images.skipped):
        yield "authentic" if name in images.skipped_authentic else "spliced", name, sentence
    parts = ("spliced", images.spliced), ("authentic", images.authentic), ("spliced", images.unmasked)
    places = [(kind, part, index) for kind, part in parts for index in range(len(part))]
    for number, (kind, part, index) in enumerate(progress(places, len(places), title)):
        try:
            image = part[index]
        except BadFile as error:
            yield kind, images.names[number], str(error)
            continue
        if image.note:
            logging.getLogger("magjax").warning("%s: %s", image.name, image.note)
        marked = image.mask if image.mask is None or image.ignored is None else image.mask & ~image.ignored
        empty = marked is not None and not marked.any()
        yield kind, image.name, f"The mask of {image.name} marks nothing." if empty else image


def _figures(method: Contender, trial: Trial, paper: bool, gallery: Gallery) -> dict[str, float]:
    image = trial.image
    detection = method.examine(image, trial.seen if method.sees_pixels else image.pixels)
    if image.mask is None:
        return {"score": detection.score}
    # First, so that a fault in this pass leaves no trace in the gallery.
    square = method.examine(image, trial.square).map if paper else None
    kinder = {} if square is None else protocols.paper_figures(*trial.paper_truth.against(square))
    map = resize(detection.map, *trial.truth.mask.shape)
    ranking = Ranking.of(*trial.truth.against(map))
    figures = protocols.strict_figures(ranking)
    gallery.count += 1
    gallery.precision_sums += protocols.precisions(ranking)
    if method.name not in FLOORS:
        gallery.consider(trial, map, figures["ap"])
    return {"score": detection.score, **figures, **kinder}
