"""Freely licensed photos that come with scikit-image and scikit-learn, so that the demo needs no download."""

import importlib.util
from pathlib import Path

from input_pipeline.splices.sources import Source

_TRAINING = {
    "skimage/data": (
        "astronaut.png",
        "coffee.png",
        "ihc.png",
        "motorcycle_left.png",
        "hubble_deep_field.jpg",
    ),
    "sklearn/datasets/images": ("china.jpg", "flower.jpg"),
}


def sample_photo(folder: str, name: str) -> Path:
    package, _, inside = folder.partition("/")
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent / inside / name


def sample_sources() -> list[Source]:
    """`rocket.jpg` and `chelsea.png` are left out: the demo's test splice is made from them."""
    return [Source(sample_photo(folder, name), name) for folder, names in _TRAINING.items() for name in names]
