"""Folders that may be in a Cloud Storage bucket, where a file is written whole and there are no locks."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError

PathLike = str | os.PathLike[str]
Location = Any  # a `pathlib.Path`, or an `etils.epath.Path` for gs://


def is_remote(path: PathLike) -> bool:
    """Returns whether the path is a URL."""
    return "://" in os.fspath(path)


def location(path: PathLike) -> Location:
    """Returns a path object for a local or a gs:// path."""
    if not is_remote(path):
        return Path(path).expanduser()
    if not os.fspath(path).startswith("gs://"):
        raise UsageError(f"{path} is neither a local folder nor a gs:// path.")
    import fsspec.config
    from etils import epath

    # Other hosts and TensorStore write there too, so a remembered listing would be wrong.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    return epath.Path(path)


def local(path: PathLike) -> Path:
    """Returns a path that must not be in a bucket, or raises `UsageError`."""
    if is_remote(path):
        raise UsageError(
            f"Only a workdir or a data directory may be in a bucket. Give a local folder, not {path}."
        )
    return Path(path).expanduser()


def absolute(path: PathLike) -> str:
    """Returns a local path as an absolute one. A URL or an empty path stays as it is."""
    path = os.fspath(path)
    return path if not path or is_remote(path) else os.path.abspath(os.path.expanduser(path))


def is_bucket_error(error: BaseException) -> bool:
    """Returns whether a storage client raised the error. Their errors share no base class."""
    return type(error).__module__.startswith(("gcsfs.", "google.", "aiohttp."))


def write_atomically(path: Location, content: bytes) -> None:
    """Writes a file so that a reader, or a crash, never sees a part of it."""
    if is_remote(path):
        path.write_bytes(content)  # an object appears whole or not at all
        return
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    os.replace(partial, path)


def write_json(path: Location, content: Mapping[str, Any]) -> None:
    """Writes strict JSON atomically."""
    write_atomically(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def cache_folder() -> Path:
    """Returns the user's folder for what can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "magjax")
