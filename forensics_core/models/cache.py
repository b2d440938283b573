"""What one command works out from our code and keeps for the next: traced networks and compiled templates."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from forensics_base.locations import cache_folder
from forensics_core.training.process import compilation_cache

PACKAGES = (
    "forensics_base",
    "forensics_core",
    "input_pipeline",
    "magjax",
    "qnetjax",
)  # a change to any of them changes every key
_DIGEST = hashlib.sha256().digest_size


def in_use() -> bool:
    """In a command, unless the user has chosen a compilation cache, or none. A library call keeps nothing."""
    return os.environ.get("JAX_COMPILATION_CACHE_DIR") == compilation_cache()


def recall(key: object) -> bytes:
    """Empty if it is missing or damaged, as by a full disk. The key counts by its `repr`."""
    with suppress(OSError):
        stored = _path(key).read_bytes() if in_use() else b""
        if hashlib.sha256(stored[_DIGEST:]).digest() == stored[:_DIGEST]:
            return stored[_DIGEST:]
    return b""


def keep(key: object, content: bytes) -> None:
    if in_use():
        with suppress(OSError):  # a cache that cannot be written costs only time
            (path := _path(key)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(content).digest() + content)


def _path(key: object) -> Path:
    return cache_folder() / "prepared" / hashlib.sha256(ascii((_SOURCE, key)).encode()).hexdigest()


def _source(root: Path) -> str:
    files = sorted(str(file) for package in PACKAGES for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"\0".join(Path(file).read_bytes() for file in files)).hexdigest()


_SOURCE = _source(Path(__file__).parents[2])  # now, since a server may outlive an upgrade of its files
