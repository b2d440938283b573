"""Tiny downloads, made by the tests."""

import gzip
import socket

import numpy as np
import pytest
from PIL import Image

from input_pipeline.datasets import SPLICES, VIDEOS, store
from tests.qnetjax.video.scenes import find_squares


class Maker:
    """Writes 40×56 pictures under one folder. A forgery differs from its background inside `mask`."""

    def __init__(self, root):
        self.root = root
        self.mask = np.zeros((40, 56), bool)
        self.mask[8:24, 16:40] = True

    def path(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def picture(self, name, pixels, **options):
        Image.fromarray(pixels).save(self.path(name), **{"quality": 95, "subsampling": 0, **options})
        return self.root / name

    def photo(self, name, level=60, forged=False, **options):
        pixels = np.random.default_rng(0).integers(level, level + 8, (40, 56, 3), np.uint8)
        pixels[self.mask] += 100 * forged
        return self.picture(name, pixels, **options)

    def white_mask(self, name):
        return self.picture(name, self.mask * np.uint8(255))

    def array(self, name, array):
        np.savez_compressed(self.path(name), array)

    def empty(self, names):
        for name in names:
            self.path(name).touch()

    def carvalho(self, count=2):
        for number in range(1, count + 1):
            self.photo(f"DSO-1/normal-{number:02}.png", level=number)
            self.photo(f"DSO-1/splicing-{number:02}.png", level=number, forged=True)
            self.picture(f"DSO-1-Fake-Images-Masks/splicing-{number:02}.png", ~self.mask * np.uint8(255))


@pytest.fixture
def make(tmp_path):
    (tmp_path / "downloads" / "set").mkdir(parents=True)
    return Maker(tmp_path / "downloads" / "set")


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "prepared"


@pytest.fixture
def real_names(real_data):
    return lambda name: (
        gzip.decompress((real_data / "names" / f"{name}.txt.gz").read_bytes()).decode().split()
    )


@pytest.fixture(autouse=True)
def own_sets_and_made_up_faces(monkeypatch):
    """A set that a test registers is forgotten after it."""
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
    monkeypatch.setenv("QNETJAX_FACE_MODEL", "cascade")
    known = {*SPLICES, *VIDEOS}
    yield
    for registry in SPLICES, VIDEOS:
        for name in set(registry) - known:
            del registry._parts[name], registry._origins[name]


@pytest.fixture(autouse=True)
def offline_and_unwarned(monkeypatch):
    """Fails a test that reaches for the network, even if a library swallows the refusal."""
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("no network in tests")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    store.warn_once.cache_clear()
    yield
    assert not attempts
