"""From a config's `data` section to the faces that Q-Net trains on."""

import logging
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ml_collections import ConfigDict
from numpy.random import Generator

from input_pipeline.batches import Example, Examples
from input_pipeline.datasets.generated_faces import prepare_faces, read_faces
from input_pipeline.errors import UsageError
from input_pipeline.faces import variations
from input_pipeline.faces.crops import faces_in, network_input
from input_pipeline.faces.generated import TREE, FaceSet, Sample, split
from input_pipeline.faces.samples import sample_faces
from input_pipeline.progress import progress
from qnetjax.quality.encoding import Encoder

PATHS = ("source", "data_dir", "vgg16")
_GROUP = 64


def open_faces(data: ConfigDict) -> tuple[FaceSet, FaceSet]:
    """For training and for validation. A generator that is `left_out` is all of the validation."""
    if data.source:
        prepared = prepare_faces(data.source, data.data_dir or None)
        for sentence in prepared.skipped:
            logging.getLogger("magjax").warning("Skipped: %s", sentence)
        training, validation = read_faces(prepared).values()
    elif data.samples:
        training, validation = split(sample_faces()).values()
    else:
        raise UsageError(
            f"This config needs faces saved while generators trained, as {TREE}. The paper's were never "
            "released. Name your folder with --config.data.source=DIR. With no data at all, run: "
            "qnetjax --config=qnet_demo"
        )
    if data.left_out:
        if data.left_out not in training.generators:
            raise UsageError(f"--config.data.left_out must be one of {', '.join(training.generators)}.")
        validation = training.where(lambda sample: sample.generator == data.left_out)
        training = training.where(lambda sample: sample.generator != data.left_out)
    if len(training.generators) < 2:
        raise UsageError("Fewer than two generators are left to train on, and the domain head needs two.")
    return training, validation if validation.samples else training


def plain_inputs(faces: FaceSet, samples: Sequence[Sample], data: ConfigDict) -> np.ndarray:
    """As `score --cropped` makes them."""
    return np.array([network_input(_square(faces, sample), data.size, data.detail) for sample in samples])


@dataclass(frozen=True)
class ExampleMaker:
    """Makes training examples."""

    faces: FaceSet
    data: ConfigDict

    def fresh(self) -> Examples:
        """Each example is made when it is needed."""
        domains = self.faces.generators
        return Examples(
            len(self.faces.samples), lambda i, rng: self._make(self.faces.samples[i], domains, rng)
        )

    def encoded(self, encode: Encoder) -> Examples:
        """`data.views` versions of each face go through the frozen backbone once, and stay in memory."""
        count = len(self.faces.samples) * self.data.views
        stream, made = progress(self._views(), count, "Encoding faces"), []
        while group := [example for _, example in zip(range(_GROUP), stream, strict=False)]:
            features = encode(np.array([example["inputs"] for example in group]))
            made += [example | {"inputs": row} for example, row in zip(group, features, strict=True)]
        return Examples(count, lambda item, _: made[item])

    def _views(self) -> Iterator[Example]:
        domains = self.faces.generators
        for sample in self.faces.samples:
            rng = np.random.default_rng(zlib.crc32(os.fsencode(sample.name)))
            yield from (self._make(sample, domains, rng) for _ in range(self.data.views))

    def _make(self, sample: Sample, domains: Sequence[str], rng: Generator) -> Example:
        face, label, domain = _square(self.faces, sample), sample.label, domains.index(sample.generator)
        face = (variations.varied if rng.random() < self.data.varied_share else variations.mirrored)(
            face, rng
        )
        if rng.random() < self.data.damaged_share:
            (face, label), domain = variations.damaged(face, label, rng), -1
        return {
            "inputs": network_input(face, self.data.size, self.data.detail),
            "label": np.asarray(label, np.float32),
            "domain": np.asarray(domain, np.int32),
        }


def _square(faces: FaceSet, sample: Sample) -> np.ndarray:
    return faces_in(faces.read(sample), None)[0].pixels
