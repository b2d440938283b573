"""Loading, overriding and comparing configs."""

import difflib
import importlib.util
import os
import runpy
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from input_pipeline.errors import UsageError
from input_pipeline.files import PathLike

_WORDS = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list"}


def shipped_configs() -> dict[str, Path]:
    # Found beside this package, since a user's own folder named `configs` would shadow an import.
    spec = importlib.util.find_spec("forensics_core")
    assert spec and spec.origin
    return {path.stem: path for path in sorted(Path(spec.origin).parents[1].glob("configs/[!_]*.py"))}


def load_config(name: PathLike, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The locked config of a file, or of a shipped name such as `mag_demo`.

    `overrides` has dotted keys. Text values are parsed, as from a command line. Raises `UsageError`.
    """
    shipped = shipped_configs()
    path = Path(name) if Path(name).is_file() else shipped.get(os.fspath(name))
    if path is None:
        raise UsageError(f"There is no config {name}. Give a file, or one of {', '.join(shipped)}.")
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:  # the file is the user's program
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise UsageError(f"{path} is not a working Python file with get_config(): {reason}") from error
    if not isinstance(config, ConfigDict):
        raise UsageError(f"get_config() in {path} must return an ml_collections.ConfigDict.")
    config.lock()
    for key, value in (overrides or {}).items():
        _override(config, key, value)
    return config


def flatten(values: Mapping[str, Any] | ConfigDict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their values, lists as tuples."""
    for key, value in values.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, tuple(value) if isinstance(value, list) else value


def differences(stored: Mapping[str, Any], config: ConfigDict, free: Collection[str]) -> list[str]:
    """A phrase for each key that differs. A key that only one side has is of another release: no fault."""
    now = dict(flatten(config))
    return [
        f"{key} was {value!r} and is now {now[key]!r}"
        for key, value in flatten(stored)
        if key not in free and now.get(key, value) != value
    ]


def require(config: ConfigDict, key: str, holds: bool, wanted: str) -> None:
    if not holds:
        raise UsageError(f"--config.{key} must be {wanted}, not {config[key]!r}.")


def require_choice(config: ConfigDict, key: str, choices: Collection[str]) -> None:
    require(config, key, config[key] in choices, f"one of {', '.join(choices)}")


def _override(config: ConfigDict, key: str, value: Any) -> None:
    keys = dict(flatten(config))
    if key not in keys:
        close = difflib.get_close_matches(key, keys, n=1) or [k for k in keys if k.endswith(f".{key}")]
        raise UsageError(f"The config has no key {key}." + (f" Did you mean {close[0]}?" if close else ""))
    section, _, leaf = key.rpartition(".")
    parent = config[section] if section else config
    kind = parent.get_type(leaf)
    try:
        parent[leaf] = _parse(value, kind, keys[key]) if isinstance(value, str) else value
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"--config.{key} must be {_KINDS.get(kind, 'text')}, not {value!r}.") from error


def _parse(text: str, kind: type, default: Any) -> Any:
    if kind is bool:
        return _WORDS[text.lower()]
    if kind is tuple:
        items = (item.strip(" '\"") for item in text.strip("()[] ").split(","))
        return tuple((type(default[0]) if default else str)(item) for item in items if item)
    return None if text == "None" and kind is int else kind(text)
