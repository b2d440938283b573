"""One pass over a labelled set. It holds one image at a time, and keeps only numbers and a few thumbnails."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from forensics_core.reports.outputs import progress
from forensics_core.reports.ranking import Ranking
from input_pipeline.errors import BadFile
from input_pipeline.media.images import upright
from input_pipeline.media.resizing import at_most, resize
from input_pipeline.splices.labelled import Labelled, LabelledSet
from magjax.detection.regions import to_grey
from magjax.evaluation import protocols
from magjax.evaluation.degradations import degradation
from magjax.evaluation.methods import Method

_CASES = 3  # kept at each end
_THUMBNAIL = 320
log = logging.getLogger("magjax")


class Case(NamedTuple):
    ap: float
    name: str
    pictures: list[np.ndarray]  # the image, its mask and the map


@dataclass
class Accumulator:
    """What one method has scored."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    precision_sums: np.ndarray = field(default_factory=lambda: np.zeros_like(protocols.RECALLS))
    cases: list[Case] = field(default_factory=list)  # best first

    def consider(self, image: Labelled, map: np.ndarray, ap: float) -> None:
        if len(self.cases) == 2 * _CASES and self.cases[_CASES].ap <= ap <= self.cases[_CASES - 1].ap:
            return
        assert image.mask is not None
        planes = image.pixels, image.mask * np.uint8(255), to_grey(map)
        case = Case(
            ap, image.name, [upright(at_most(plane, _THUMBNAIL), image.orientation) for plane in planes]
        )
        self.cases = sorted([*self.cases, case], key=lambda case: -case.ap)
        del self.cases[_CASES:-_CASES]


def score(
    images: LabelledSet, methods: Sequence[Method], recipe: str, *, paper: bool
) -> dict[str, Accumulator]:
    """`recipe` degrades what the methods see. Their maps are brought back to the mask's size."""
    degrade, accumulators = degradation(recipe), {method.name: Accumulator() for method in methods}
    for kind, name, image in _each(images, recipe):
        seen = degrade(image.pixels) if isinstance(image, Labelled) else None
        for method in methods:
            row: dict[str, Any] = {"method": method.name, "path": name, "kind": kind, "error": None}
            try:
                if isinstance(image, str) or seen is None:
                    raise BadFile(image)
                row |= _figures(method, image, seen, paper, accumulators[method.name])
            except BadFile as error:
                row["error"] = str(error)
            accumulators[method.name].rows.append(row)
    return accumulators


def _each(images: LabelledSet, title: str) -> Iterator[tuple[str, str | None, Labelled | str]]:
    """Each image's kind and name, with the image or else the reason why it cannot be used."""
    yield from (("spliced", *each) for each in zip_longest(images.skipped_names, images.skipped))
    sets = {"spliced": images.spliced, "authentic": images.authentic}
    places = [(kind, index) for kind, part in sets.items() for index in range(len(part))]
    for kind, index in progress(places, len(places), title):
        try:
            image = sets[kind][index]
        except BadFile as error:
            yield kind, images.names[index + (kind == "authentic") * len(images.spliced)], str(error)
            continue
        empty = image.mask is not None and not image.mask.any()
        yield kind, image.name, f"The mask of {image.name} marks nothing." if empty else image


def _figures(
    method: Method, image: Labelled, seen: np.ndarray, paper: bool, accumulator: Accumulator
) -> dict[str, float]:
    detection = method.examine(image, seen if method.sees_pixels else image.pixels)
    figures = {"score": float(detection.score)}
    if image.mask is None:
        return figures
    map = resize(detection.map, *image.mask.shape)
    ranking = Ranking.of(map, image.mask)
    figures |= protocols.strict_figures(ranking)
    accumulator.precision_sums += protocols.precisions(ranking)
    accumulator.consider(image, map, figures["ap"])
    if paper:
        square = resize(seen, protocols.PAPER_SIDE, protocols.PAPER_SIDE)
        figures |= protocols.paper_figures(method.examine(image, square).map, image.mask)
    return figures
