"""Pretend generators for the demo: NASA's portrait in scikit-image, less damaged at each "iteration"."""

import numpy as np

from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box
from input_pipeline.faces.generated import BEST_LABEL, FaceSet, Sample, samples_named
from input_pipeline.faces.variations import DAMAGES, varied
from input_pipeline.media.images import read_upright
from input_pipeline.splices.samples import sample_photo

PORTRAIT_FACE = Box(178, 63, 269, 178)


def sample_faces() -> FaceSet:
    portrait = read_upright(sample_photo("skimage/data", "astronaut.png"))
    face = crop(portrait, PORTRAIT_FACE).pixels

    def read(sample: Sample) -> np.ndarray:
        rng = np.random.default_rng(int(sample.latent))
        return DAMAGES[sample.generator](varied(face, rng), 1 - sample.label / BEST_LABEL, rng)

    names = [f"{kind}/{step}/{latent}" for kind in DAMAGES for step in range(6) for latent in range(30)]
    return FaceSet(samples_named(names), read)
