"""Keeps what training on videos would otherwise work out at every step: face crops, and frozen features."""

import hashlib
import os
import uuid
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

from forensics_base.locations import PathLike
from forensics_base.parallel import WORKERS
from input_pipeline.datasets.store import home_of

Encode = Callable[[np.ndarray], np.ndarray]  # from a track's uint8 faces, (T, S, S, 3), to features, (T, D)
_MEMORY = 2**30 // int(os.environ.get(WORKERS, 1))  # bytes
_THREADS = 16


class Memory:
    """Holds arrays until it is full. Every example is drawn equally often, so none is worth replacing."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, np.ndarray] = {}
        self._bytes = 0

    def get(self, key: Hashable) -> np.ndarray | None:
        """Returns the array of this key if it is held. It must not be changed."""
        return self._arrays.get(key)

    def has_room(self, size: int) -> bool:
        """Says whether so many bytes fit, even if every thread adds as many at once."""
        return self._bytes + _THREADS * size <= _MEMORY

    def offer(self, key: Hashable, array: np.ndarray) -> np.ndarray:
        """Holds the array if there is room, and returns it."""
        if self.has_room(array.nbytes):
            self._arrays[key] = array
            self._bytes += array.nbytes
        return array


class FeatureCache:
    """An encoder that keeps each track's features in `<data_dir>/face_features`, for all runs to share.

    A file is named by the track's pixels, and by what the encoder makes of a fixed noise. So other weights or
    other code never find it.
    """

    def __init__(self, encode: Encode, data_dir: PathLike | None) -> None:
        self._encode = encode
        self._folder = home_of(data_dir, "face_features").local
        self._signature = b""

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        return np.asarray(np.load(self.file(faces)))

    def file(self, faces: np.ndarray) -> Path:
        """Returns the NumPy file of these faces' features, which is written if it is missing or damaged."""
        if not self._signature:
            noise = np.random.default_rng(0).integers(256, size=(2, *faces.shape[1:]), dtype=np.uint8)
            self._signature = self._encode(noise).tobytes()
        digest = hashlib.sha256(self._signature + repr(faces.shape).encode() + faces.tobytes())
        path = self._folder / f"{digest.hexdigest()[:32]}.npy"
        try:
            np.load(path)
        except (FileNotFoundError, EOFError, ValueError):
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f".{uuid.uuid4().hex}.npy"  # Another run may be writing the same track.
            np.save(partial, self._encode(faces))
            partial.replace(path)
        return path
