"""Loading, overriding and comparing configs."""

import difflib
import math
import os
import re
import runpy
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.plugins import SHIPPED_CONFIGS, users_code
from forensics_core.upgrades import upgrade

_WORDS = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list"}


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_CONFIGS.glob("[!_]*.py"))}


def load_config(name: PathLike, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The locked config of a file, or of a shipped name such as `mag_demo`.

    `overrides` has dotted keys. Text values are parsed, as from a command line. Raises `UsageError`.
    """
    shipped = shipped_configs()
    path = Path(name) if Path(name).is_file() else shipped.get(os.fspath(name))
    if path is None:
        raise UsageError(f"There is no config {name}. Give a file, or one of {', '.join(shipped)}.")
    with users_code(path, f"{path} is not a working Python file with get_config()"):
        config = runpy.run_path(str(path))["get_config"]()
    if not isinstance(config, ConfigDict):
        raise UsageError(f"get_config() in {path} must return an ml_collections.ConfigDict.")
    upgrade(config.unlock())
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


def require_sane_numbers(config: ConfigDict, under_one: tuple[str, ...]) -> None:
    """All keys are set and no number is negative. `under_one` lists the endings of keys that are shares."""
    for key, value in flatten(config):
        require(config, key, value is not None or key in ("num_steps", "batch_size"), "set")
        if isinstance(value, int | float):
            require(config, key, math.isfinite(value) and value >= 0, "0 or more")
            require(config, key, value < 1 or not key.endswith(under_one), "under 1")


def make_absolute(section: ConfigDict, keys: Collection[str]) -> None:
    """So that a run can be resumed from another folder."""
    for key in keys:
        section[key] = _each_path(_absolute, key, section[key])


def without_folders(section: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Each path cut to its last part, so that a shared model does not show its maker's disk."""
    return section | {key: _each_path(os.path.basename, key, section[key]) for key in keys}


def _each_path(change: Callable[[str], str], key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return tuple(_each_path(change, key, each) for each in value)
    if key in ("sources", "validation"):  # KIND:PATH
        kind, colon, path = value.partition(":")
        return kind + colon + change(path)
    return change(value)


def _absolute(path: str) -> str:
    is_word = path in ("", "shipped", "shipped_self_blends", "cascade")
    return path if is_word or "://" in path else os.path.abspath(os.path.expanduser(path))


def _override(config: ConfigDict, key: str, value: Any) -> None:
    keys = dict(flatten(config))
    if key not in keys:
        close = difflib.get_close_matches(key, keys, n=1) or [k for k in keys if k.endswith(f".{key}")]
        raise UsageError(f"The config has no key {key}." + (f" Did you mean {close[0]}?" if close else ""))
    section, _, leaf = key.rpartition(".")
    parent = config[section] if section else config
    kind = parent.get_type(leaf)
    if isinstance(value, os.PathLike):
        value = (os.fspath(value),) if kind is tuple else os.fspath(value)
    elif isinstance(value, list | tuple):
        value = tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in value)
    try:
        parent[leaf] = _parse(value, kind, keys[key]) if isinstance(value, str) else value
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"--config.{key} must be {_KINDS.get(kind, 'text')}, not {value!r}.") from error


def _parse(text: str, kind: type, default: Any) -> Any:
    if kind is bool:
        return _WORDS[text.lower()]
    if kind is tuple:
        bare = text.strip()
        bare = bare[1:-1] if bare[:1] + bare[-1:] in ("()", "[]") and not os.path.exists(bare) else bare
        items = (re.sub(r"""^(['"])(.*)\1$""", r"\2", item.strip()) for item in bare.split(","))
        return tuple((type(default[0]) if default else str)(item) for item in items if item)
    return None if text == "None" and kind is int else kind(text)
