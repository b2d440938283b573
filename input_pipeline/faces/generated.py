"""Q-Net's faces: a tree of `<generator>/<iteration>/<sample>.jpg` whose names give the labels.

It also has the changes that training makes to a square uint8 face. Variations leave the face's quality alone,
and damages lower it by a known amount.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from numpy.random import Generator

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline import augmentations
from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box
from input_pipeline.folders import sample_photo
from input_pipeline.media.files import held_out, images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.pixels import resize

BEST_LABEL = 0.9  # the label of a generator's last iteration
SPLITS = ("train", "validation")
TREE = "<generator>/<iteration>/<sample>.jpg, such as stylegan2/012000/007.jpg"
PORTRAIT_FACE = Box(178, 63, 269, 178)  # in scikit-image's astronaut.png
_VALIDATION_SHARE = 0.1
_SIDE = 96  # Faces are damaged at this size, in pixels.


@dataclass(frozen=True)
class Sample:
    """A face that a generator made at one iteration of its training."""

    name: str  # its place in the tree
    generator: str
    iteration: int
    label: float  # 0.9·n/N at iteration n of N

    @property
    def latent(self) -> str:
        """The file's stem. A run samples the same latents at every checkpoint, under the same names."""
        return PurePosixPath(self.name).stem


@dataclass(frozen=True)
class FaceSet:
    """Generated faces, and the way to read them."""

    samples: Sequence[Sample]
    read: Callable[[Sample], np.ndarray]  # upright uint8 (H, W, 3); may raise BadFile

    def where(self, wanted: Callable[[Sample], bool]) -> "FaceSet":
        """Returns the same set with only the wanted samples."""
        return FaceSet(list(filter(wanted, self.samples)), self.read)

    @property
    def generators(self) -> tuple[str, ...]:
        """The generators' names, sorted."""
        return tuple(sorted({sample.generator for sample in self.samples}))


def samples_named(names: Sequence[str]) -> list[Sample]:
    """Returns the labelled samples that have these places in a tree."""
    places = [(name, name.split("/")[0], int(name.split("/")[1])) for name in names]
    last: dict[str, int] = defaultdict(lambda: 1)
    for _, generator, iteration in places:
        last[generator] = max(last[generator], iteration)
    return [Sample(name, generator, n, BEST_LABEL * n / last[generator]) for name, generator, n in places]


def open_tree(folder: PathLike) -> FaceSet:
    """Opens a tree of generated faces. Raises `UsageError` if its names cannot give labels."""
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
    """Returns the `SPLITS`, divided by latent, so that near-copies from other iterations stay together."""
    held = {
        generator: held_out((s.latent for s in faces.samples if s.generator == generator), _VALIDATION_SHARE)
        for generator in faces.generators
    }
    return {
        "train": faces.where(lambda sample: sample.latent not in held[sample.generator]),
        "validation": faces.where(lambda sample: sample.latent in held[sample.generator]),
    }


def sample_faces() -> FaceSet:
    """Returns the built-in pretend generators: one portrait, less damaged at each iteration."""
    portrait = read_upright(sample_photo("skimage/data", "astronaut.png"))
    face = crop(portrait, PORTRAIT_FACE).pixels

    def read(sample: Sample) -> np.ndarray:
        rng = np.random.default_rng(int(sample.latent))
        return DAMAGES[sample.generator](varied(face, rng), 1 - sample.label / BEST_LABEL, rng)

    names = [f"{kind}/{step}/{latent}" for kind in DAMAGES for step in range(6) for latent in range(30)]
    return FaceSet(samples_named(names), read)


def mirrored(face: np.ndarray, rng: Generator) -> np.ndarray:
    """Mirrors a face half of the time."""
    return cv2.flip(face, 1) if rng.random() < 0.5 else face


def varied(face: np.ndarray, rng: Generator) -> np.ndarray:
    """Changes the framing, colour, focus and compression, so that none of these becomes the clue."""
    spare = int(len(face) * rng.uniform(0, 0.35))
    top, left = (int(spare * rng.uniform(*shares)) for shares in ((0.4, 0.85), (0.3, 0.7)))
    face = mirrored(np.ascontiguousarray(face[top:, left:][: len(face) - spare, : len(face) - spare]), rng)
    face = augmentations.tone(face, rng, 0.7)
    if rng.random() < 0.4:
        face = augmentations.focus(face, rng)
    return augmentations.jpeg(face, rng, 70) if rng.random() < 0.3 else face


def shrunk(face: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    """Shrinks a face and enlarges it again: to 28 pixels at an `amount` of 0, and to 4 pixels at 1."""
    side = round(28 * (4 / 28) ** amount)
    if rng.random() < 0.15:
        interpolation = cv2.INTER_NEAREST
    else:
        interpolation = (cv2.INTER_LINEAR, cv2.INTER_CUBIC)[rng.integers(2)]
    return cv2.resize(resize(face, side, side), (_SIDE, _SIDE), interpolation=interpolation)


def warped(face: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    """Bends a face's features out of shape, and leaves it as sharp as it was."""
    grid = np.dstack(np.meshgrid(*[np.arange(_SIDE, dtype=np.float32)] * 2))
    places = grid + (1.2 + 4 * amount) * _waves(rng, int(rng.integers(8, 16)), 2)
    small = resize(face, _SIDE, _SIDE)
    return cv2.remap(small, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def blotched(face: np.ndarray, amount: float, rng: Generator) -> np.ndarray:
    """Adds fine and coarse patches of wrong brightness and colour."""
    stains = sum(_waves(rng, cells, 1) + 0.4 * _waves(rng, cells, 3) for cells in rng.integers(5, 48, size=2))
    return augmentations.to_bytes(resize(face, _SIDE, _SIDE) + (5 + 25 * amount) * stains)


DAMAGES: dict[str, Callable[[np.ndarray, float, Generator], np.ndarray]] = {
    damage.__name__: damage for damage in (shrunk, warped, blotched)
}


def damaged(face: np.ndarray, label: float, rng: Generator) -> tuple[np.ndarray, float]:
    """Returns the face with one of the `DAMAGES`, and its label lowered to half or less."""
    amount = rng.random()
    damage = list(DAMAGES.values())[rng.choice(3, p=(0.5, 0.25, 0.25))]
    return damage(face, amount, rng), label * 0.5 * (1 - amount)


def flawed(face: np.ndarray, label: float, rng: Generator) -> tuple[np.ndarray, float]:
    """Returns the face pixelated, softened or removed, and its lower label. These flaws keep its size."""
    side, way = len(face), rng.random()
    if way < 0.15:
        return _faceless(face, rng), 0.0
    detail = round(augmentations.log_uniform(rng, 14, min(max(0.65 * side, 15), 72)))  # in pixels across
    small = resize(face, detail, detail)
    if way < 0.5:
        interpolation = cv2.INTER_NEAREST_EXACT
    elif way < 0.85:
        interpolation = (cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4)[rng.integers(3)]
    else:  # A generator that is unsure paints the mean of many faces, which is soft and symmetric.
        small, interpolation = cv2.addWeighted(small, 0.6, cv2.flip(small, 1), 0.4, 0), cv2.INTER_CUBIC
    kept = np.interp(np.log(detail), np.log((14, 96)), (0.15, 1)) * (0.7 if way < 0.5 else 1)
    return cv2.resize(small, (side, side), interpolation=interpolation), label * float(kept)


def _faceless(face: np.ndarray, rng: Generator) -> np.ndarray:
    """Returns a corner of the picture, or the picture with its parts out of place."""
    side = len(face)
    if rng.random() < 0.5:
        part = round(side * rng.uniform(0.2, 0.35))
        return resize(face[:: rng.choice((1, -1)), :: rng.choice((1, -1))][:part, :part].copy(), side, side)
    waves = resize(_waves(rng, int(rng.integers(3, 7)), 2), side, side)
    places = (side * (0.5 + 0.3 * waves)).astype(np.float32)
    return cv2.remap(face, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _waves(rng: Generator, cells: int, channels: int) -> np.ndarray:
    """Returns smooth noise of about unit size."""
    coarse = rng.standard_normal((cells, cells, channels), np.float32)
    return np.atleast_3d(cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC))
