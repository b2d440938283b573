"""Makes Q-Net's training examples from a config's `data` section."""

import itertools
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator

from forensics_base.errors import BadFile, NoData, UsageError
from forensics_base.progress import progress
from input_pipeline.augmentations import random_window
from input_pipeline.batches import Example, Examples, mixture
from input_pipeline.faces import generated
from input_pipeline.faces.crops import Face, faces_in, network_input
from input_pipeline.faces.finder import load_finder
from input_pipeline.faces.generated import BEST_LABEL, TREE, FaceSet, Sample
from input_pipeline.faces.self_blends import crude_blend
from input_pipeline.media.files import images_in
from input_pipeline.media.images import read_upright
from input_pipeline.media.pixels import at_most

log = logging.getLogger("magjax")

PATHS = ("source", "data_dir", "vgg16", "real", "faceless")
_GROUP = 64  # This many faces are encoded at once.
_LARGEST = 256  # A real face is kept at this many pixels across, at most.


def open_faces(data: ConfigDict) -> tuple[FaceSet, FaceSet]:
    """Returns the faces to train and to validate on. If a generator is `left_out`, it alone validates."""
    if data.source:
        from input_pipeline.datasets import prepare_faces
        from input_pipeline.datasets.reading import read_faces

        prepared = prepare_faces(data.source, data.data_dir or None)
        for sentence in prepared.skipped:
            log.warning("Skipped: %s", sentence)
        training, validation = read_faces(prepared).values()
    elif data.samples:
        training, validation = generated.split(generated.sample_faces()).values()
    else:
        raise NoData(
            f"This config needs faces saved while generators trained, as {TREE}. The paper's were never "
            "released. Name your folder with --config.data.source=DIR.",
            ["--config.data.samples=true"],
        )
    if data.left_out:
        if data.left_out not in training.generators:
            raise UsageError(f"--config.data.left_out must be one of {', '.join(training.generators)}.")
        validation = training.where(lambda sample: sample.generator == data.left_out)
        training = training.where(lambda sample: sample.generator != data.left_out)
    if len(training.generators) < 2:
        raise UsageError("Fewer than two generators are left to train on, and the domain head needs two.")
    return training, validation if validation.samples else training


def real_faces(folders: Sequence[str]) -> list[Face]:
    """Returns the largest face of each photo in the folders."""
    if not folders:
        return []
    paths = [path for folder in folders for path in images_in(folder)]
    finder = load_finder()
    faces = []
    for path in progress(paths, len(paths), "Finding faces"):
        try:
            found = faces_in(read_upright(path), finder, name=path)
            if not found:
                raise BadFile(f"{path} shows no face.")
            faces.append(found[0]._replace(pixels=at_most(found[0].pixels, _LARGEST).copy()))
        except BadFile as error:
            log.warning("Skipped: %s", error)
    if not faces:
        raise UsageError(f"No face was found in data.real: {', '.join(folders)}.")
    return faces


def faceless_photos(folders: Sequence[str]) -> list[np.ndarray]:
    """Returns the folders' photos in which no face is found."""
    paths = [path for folder in folders for path in images_in(folder)]
    if not paths:
        return []
    finder, photos = load_finder(), []
    for path in progress(paths, len(paths), "Reading photos without faces"):
        try:
            if not finder(pixels := at_most(read_upright(path), 2 * _LARGEST)):
                photos.append(pixels)
        except BadFile as error:
            log.warning("Skipped: %s", error)
    log.info("Of %d photos in data.faceless, %d show no face and are used.", len(paths), len(photos))
    return photos


def plain_inputs(faces: FaceSet, samples: Sequence[Sample], data: ConfigDict) -> np.ndarray:
    """Returns the samples as uint8 (N, S, S, 3), prepared as `score --cropped` prepares them."""
    return np.array([network_input(_square(faces, sample), data.size, data.detail) for sample in samples])


@dataclass(frozen=True)
class ExampleMaker:
    """Makes examples with `inputs`, a `label`, a `domain` and a `run`.

    The last two are the generator's number, or −1 for none. A damaged face keeps its run but has no domain.
    """

    faces: FaceSet
    data: ConfigDict
    real: Sequence[Face] = ()
    faceless: Sequence[np.ndarray] = ()

    def fresh(self) -> Examples:
        """Returns examples that are made when they are needed."""
        domains, samples = self.faces.generators, self.faces.samples
        fakes = Examples(len(samples), lambda i, rng: self._make(samples[i], domains, rng))
        real = Examples(2 * len(self.real), lambda i, rng: self._of_real(self.real[i // 2], i % 2, rng))
        others = Examples(len(self.faceless), lambda i, rng: self._of_faceless(self.faceless[i], rng))
        added = [each for each in (real, others) if each.count]
        return mixture([fakes, *added]) if added else fakes

    def encoded(self, encode: Callable[[np.ndarray], np.ndarray]) -> Examples:
        """Returns `data.views` examples of each face, encoded once by a frozen backbone, in memory."""
        count = len(self.faces.samples) * self.data.views + 2 * len(self.real) + len(self.faceless)
        stream = progress(self._views(), count, "Encoding faces")
        made = []
        while group := list(itertools.islice(stream, _GROUP)):
            features = encode(np.array([example["inputs"] for example in group]))
            made += [example | {"inputs": row} for example, row in zip(group, features, strict=True)]
        return Examples(count, lambda item, _: made[item])

    def _views(self) -> Iterator[Example]:
        domains = self.faces.generators
        for sample in self.faces.samples:
            rng = np.random.default_rng(zlib.crc32(os.fsencode(sample.name)))
            yield from (self._make(sample, domains, rng) for _ in range(self.data.views))
        for index, blended in itertools.product(range(len(self.real)), (0, 1)):
            yield self._of_real(self.real[index], blended, np.random.default_rng([index, blended]))
        for index, photo in enumerate(self.faceless):
            yield self._of_faceless(photo, np.random.default_rng([index, 2]))

    def _make(self, sample: Sample, domains: Sequence[str], rng: Generator) -> Example:
        face = self._varied(_square(self.faces, sample), rng)
        domain = domains.index(sample.generator)
        if self.data.flawed_share and rng.random() < self.data.flawed_share:
            return self._example(*generated.flawed(face, sample.label, rng), domain=-1, run=domain)
        if rng.random() < self.data.damaged_share:
            face, label = generated.damaged(face, sample.label, rng)
            return self._example(face, label, domain=-1, run=domain)
        return self._example(face, sample.label, domain, run=domain)

    def _of_real(self, face: Face, blended: int, rng: Generator) -> Example:
        """Gives a real face the best label, and its self-blend or its flawed copy a lower one."""
        if blended and self.data.flawed_share and rng.random() < 2 * self.data.flawed_share:
            flawed = generated.flawed(self._varied(face.pixels, rng), BEST_LABEL, rng)
            return self._example(*flawed, domain=-1, run=-1)
        amount = blended * rng.random()
        pixels = crude_blend(face.pixels, face.frame, amount, rng) if blended else face.pixels
        return self._example(self._varied(pixels, rng), BEST_LABEL * (1 - amount), domain=-1, run=-1)

    def _of_faceless(self, photo: np.ndarray, rng: Generator) -> Example:
        side = max(round(min(photo.shape[:2]) * rng.uniform(0.5, 1)), 1)
        square = np.ascontiguousarray(photo[random_window(photo.shape, side, side, rng)])
        return self._example(self._varied(square, rng), 0.0, domain=-1, run=-1)

    def _varied(self, face: np.ndarray, rng: Generator) -> np.ndarray:
        change = generated.varied if rng.random() < self.data.varied_share else generated.mirrored
        return change(face, rng)

    def _example(self, face: np.ndarray, label: float, domain: int, run: int) -> Example:
        return {
            "inputs": network_input(face, self.data.size, self.data.detail),
            "label": np.asarray(label, np.float32),
            "domain": np.asarray(domain, np.int32),
            "run": np.asarray(run, np.int32),
        }


def _square(faces: FaceSet, sample: Sample) -> np.ndarray:
    return faces_in(faces.read(sample), None)[0].pixels
