"""A cache on disk that keeps traced networks and compiled templates from one command to the next."""

import functools
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from forensics_base.locations import cache_folder
from forensics_core.process import compilation_cache

# A change to the source of any of these changes every key.
_PACKAGES = ("forensics_base", "forensics_core", "input_pipeline", "magjax", "qnetjax")
_DIGEST_SIZE = hashlib.sha256().digest_size


def in_use() -> bool:
    """Returns whether the cache is on. It is in a command, unless the user has chosen a compilation cache."""
    return os.environ.get("JAX_COMPILATION_CACHE_DIR") == compilation_cache()


def recall(key: object) -> bytes:
    """Returns what was kept under the key's `repr`, or nothing if that is missing or damaged."""
    with suppress(OSError):
        stored = _path(key).read_bytes() if in_use() else b""
        digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if hashlib.sha256(content).digest() == digest:
            return content
    return b""


def keep(key: object, content: bytes) -> None:
    """Stores the content under the key's `repr`."""
    if in_use():
        with suppress(OSError):  # a cache that cannot be written costs only time
            path = _path(key)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(content).digest() + content)


def kept_jit(function: Callable[..., Any], module: Any) -> Callable[..., Any]:
    """Returns `jax.jit(function)` with its traces kept between commands. JAX's cache saves only compiling.

    The function must close over nothing but what the Flax `module` decides. A plug-in's network is traced
    each time, since nothing says when its code has changed.
    """
    import cv2  # the reports use this module too, and need none of these
    import flax
    import jax
    import jaxlib
    import numpy as np

    traced = jax.jit(function)
    if not in_use() or type(module).__module__.partition(".")[0] not in _PACKAGES:
        return traced

    @functools.cache
    def restored(structure: Any, *leaves: jax.ShapeDtypeStruct) -> Callable[..., Any]:
        libraries = [library.__version__ for library in (cv2, flax, jax, jaxlib, np)]
        settings = sorted(jax.config.values.items()), jax.default_backend()
        place = function.__module__, function.__code__.co_firstlineno
        key = libraries, settings, place, type(module), module, structure, leaves
        if not (content := recall(key)):
            content = bytes(jax.export.export(traced)(*jax.tree.unflatten(structure, leaves)).serialize())
            keep(key, content)
        return jax.jit(jax.export.deserialize(bytearray(content)).call)

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        return restored(structure, *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves))(*arguments)

    return call


def _path(key: object) -> Path:
    return cache_folder() / "prepared" / hashlib.sha256(ascii((_SOURCE, key)).encode()).hexdigest()


def _source(root: Path) -> str:
    files = sorted(str(file) for package in _PACKAGES for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"\0".join(Path(file).read_bytes() for file in files)).hexdigest()


_SOURCE = _source(Path(__file__).parents[1])  # read now, since a server may outlive an upgrade of its files
