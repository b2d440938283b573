"""A tree of `<generator>/<iteration>/<sample>.jpg`, and the labels that its names give."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.files import held_out, images_in
from input_pipeline.media.images import read_upright

BEST_LABEL = 0.9  # of a generator's last iteration
SPLITS = ("train", "validation")
TREE = "<generator>/<iteration>/<sample>.jpg, such as stylegan2/012000/007.jpg"
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Sample:
    name: str  # its place in the tree
    generator: str
    iteration: int
    label: float  # 0.9·n/N at iteration n of N

    @property
    def latent(self) -> str:
        """Runs sample the same latents at every checkpoint, and give each the same file name."""
        return PurePosixPath(self.name).stem


@dataclass(frozen=True)
class FaceSet:
    samples: Sequence[Sample]
    read: Callable[[Sample], np.ndarray]  # upright uint8 (H, W, 3); may raise BadFile

    def where(self, wanted: Callable[[Sample], bool]) -> "FaceSet":
        return FaceSet(list(filter(wanted, self.samples)), self.read)

    @property
    def generators(self) -> tuple[str, ...]:
        return tuple(sorted({sample.generator for sample in self.samples}))


def samples_named(names: Sequence[str]) -> list[Sample]:
    places = [(name, name.split("/")[0], int(name.split("/")[1])) for name in names]
    last: dict[str, int] = defaultdict(lambda: 1)
    for _, generator, iteration in places:
        last[generator] = max(last[generator], iteration)
    return [Sample(name, generator, n, BEST_LABEL * n / last[generator]) for name, generator, n in places]


def open_tree(folder: PathLike) -> FaceSet:
    """Raises `UsageError` if the tree cannot give labels."""
    names = [path.relative_to(folder).as_posix() for path in images_in(folder)]
    loose = [name for name in names if name.count("/") < 2]
    if len(loose) == len(names):
        raise UsageError(
            f"{folder} needs a folder for each generator, laid out as {TREE}. It has {names[0]}."
        )
    if loose:
        message = "Images that are in no iteration's folder are left out: %d, such as %s."
        logging.getLogger("magjax").warning(message, len(loose), Path(folder, loose[0]))
    names = [name for name in names if name.count("/") >= 2]
    for name in names:
        generator, iteration = name.split("/")[:2]
        if not iteration.isdecimal():
            raise UsageError(
                f"{Path(folder, generator, iteration)} is not an iteration's number: use {TREE}."
            )

    faces = FaceSet(samples_named(names), lambda sample: read_upright(Path(folder, sample.name)))
    for generator in faces.generators:
        if len({sample.iteration for sample in faces.samples if sample.generator == generator}) < 2:
            raise UsageError(
                f"{Path(folder, generator)} has one iteration, so all its labels would be alike."
            )
    return faces


def split(faces: FaceSet) -> dict[str, FaceSet]:
    """By sample, so that near-copies from neighbouring iterations stay on one side."""
    held = {
        generator: held_out((s.latent for s in faces.samples if s.generator == generator), _VALIDATION_SHARE)
        for generator in faces.generators
    }
    return {
        "train": faces.where(lambda sample: sample.latent not in held[sample.generator]),
        "validation": faces.where(lambda sample: sample.latent in held[sample.generator]),
    }
