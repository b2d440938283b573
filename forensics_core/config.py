"""Loading a config, changing its keys as flags do, and checking and comparing its values."""

import copy
import difflib
import logging
import math
import os
import re
import runpy
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike, absolute
from forensics_base.registry import allow_imports_beside, running_users_code
from forensics_core.defaults import defaults_for, name_task

# It is found by its place and has no `__init__.py`, so that it never hides a user's own `configs`.
_SHIPPED_FOLDER = Path(__file__).resolve().parents[1] / "configs"
_OPTIONAL_COUNTS = ("num_steps", "batch_size")  # the only keys that may be None
_NETWORK_SECTIONS = ("annotator.", "generator.", "encoder.", "aggregator.")  # where a plug-in adds keys
_CHOSEN = "_chosen_keys"  # This is an attribute of a config and not a key, so it is not stored.
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", tuple: "a list"}


def shipped_configs() -> dict[str, Path]:
    """Returns the file of each config that comes with the package, by name."""
    return {path.stem: path for path in sorted(_SHIPPED_FOLDER.glob("[!_]*.py"))}


def load_config(name: PathLike, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns the locked config of a file, or of a shipped name such as `mag_demo`.

    Keys that the file leaves out take their task's defaults. `overrides` has dotted keys, and its text values
    are parsed as on a command line. Raises `UsageError`.
    """
    shipped = shipped_configs()
    path = Path(name) if Path(name).is_file() else shipped.get(os.fspath(name))
    if path is None:
        raise UsageError(f"There is no config {name}. Give a file, or one of {', '.join(shipped)}.")
    if path.resolve().parent != _SHIPPED_FOLDER:
        allow_imports_beside(path)
    with running_users_code(f"{path} is not a working Python file with get_config()"):
        written = runpy.run_path(str(path))["get_config"]()
    if not isinstance(written, ConfigDict):
        raise UsageError(f"get_config() in {path} must return an ml_collections.ConfigDict.")
    config = with_defaults(written)
    for key, value in (overrides or {}).items():
        _override(config, key, value)
        if key in ("task", "translator.kind"):  # these choose the defaults
            _add_defaults(config)
    if config.get("data", {}).get("start"):
        vars(config)[_CHOSEN] |= set(overrides or ())
    return config


def with_defaults(values: Mapping[str, Any] | ConfigDict) -> ConfigDict:
    """Returns a locked copy, in which every key that is left out has its task's default."""
    config = copy.deepcopy(values if isinstance(values, ConfigDict) else ConfigDict(values)).unlock()
    written = dict(flatten(config))
    chosen = frozenset(written if written.get("data.start") else ())
    vars(config)[_CHOSEN] = getattr(values, "__dict__", {}).get(_CHOSEN, chosen)
    name_task(config)
    _check_spelling(config)
    _add_defaults(config)
    return config


def chosen_keys(config: ConfigDict) -> frozenset[str]:
    """Returns the keys that the user set with `data.start` or later. That model does not override them."""
    return vars(config).get(_CHOSEN, frozenset())


def _check_spelling(config: ConfigDict) -> None:
    """Keeps a mistyped key from passing unnoticed while the key that was meant takes its default."""
    written = dict(flatten(config)).keys() - {"task"}
    known = defaults_for(config).keys()
    if not (left_out := known - written):
        return
    for key in sorted(written - known):
        if key.startswith(_NETWORK_SECTIONS):
            continue
        if meant := _closest(key, left_out, 0.85):
            raise UsageError(f"The task {config.task} has no key {key}. Did you mean {meant}?")
        logging.getLogger("magjax").warning("The task %s does not read the key %s.", config.task, key)


def _closest(key: str, keys: Collection[str], likeness: float) -> str | None:
    close = difflib.get_close_matches(key, keys, 1, likeness) or sorted(
        k for k in keys if k.endswith(f".{key}")
    )
    return close[0] if close else None


def _add_defaults(config: ConfigDict) -> None:
    config.unlock()
    for key, default in defaults_for(config).items():
        section, _, leaf = key.rpartition(".")
        if section and section not in config:
            config[section] = {}
        parent = config[section] if section else config
        if default is None and parent.get(leaf) is None:
            parent[leaf] = placeholder(int)
        elif leaf not in parent:
            parent[leaf] = default
        elif isinstance(default, float) and type(value := parent[leaf]) is int:
            del parent[leaf]  # a weight that is written as 1 must still take 0.5 from a flag
            parent[leaf] = float(value)
    config.lock()


def _override(config: ConfigDict, key: str, value: Any) -> None:
    values = dict(flatten(config))
    if key not in values:
        meant = _closest(key, values, 0.6)
        raise UsageError(f"The config has no key {key}." + (f" Did you mean {meant}?" if meant else ""))
    section, _, leaf = key.rpartition(".")
    parent = config[section] if section else config
    kind = int if key in _OPTIONAL_COUNTS else parent.get_type(leaf)
    kind = {list: tuple, type(None): str}.get(kind, kind)
    if isinstance(value, os.PathLike):
        value = (os.fspath(value),) if kind is tuple else os.fspath(value)
    elif isinstance(value, list | tuple):
        value = tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in value)
    try:
        parent[leaf] = _parse(value, kind, values[key]) if isinstance(value, str) else value
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"--config.{key} must be {_TYPE_NAMES.get(kind, 'text')}, not {value!r}.") from error


def _parse(text: str, kind: type, current: Any) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is int and text == "None":
        return None
    if kind is not tuple:
        return kind(text)
    text = text.strip()
    if text[:1] + text[-1:] in ("()", "[]") and not os.path.exists(text):
        text = text[1:-1]
    unquoted = (re.sub(r"""^(['"])(.*)\1$""", r"\2", item.strip()) for item in text.split(","))
    item_type = type(current[0]) if current else str
    return tuple(item_type(item) for item in unquoted if item)


def as_flag(key: str, value: Any) -> str:
    """Returns the flag that sets a key to a value, before any quoting for a shell."""
    if isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return f"--config.{key}={value}"


def flatten(values: Mapping[str, Any] | ConfigDict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each dotted key with its value. Lists become tuples."""
    for key, value in values.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, tuple(value) if isinstance(value, list) else value


def changed_keys(stored: Mapping[str, Any], config: ConfigDict, free: Collection[str]) -> dict[str, Any]:
    """Returns the stored value of each key that the config sets otherwise, apart from the `free` keys."""
    now = dict(flatten(config))
    return {key: value for key, value in flatten(stored) if key not in free and now.get(key, value) != value}


def differences(stored: Mapping[str, Any], config: ConfigDict, free: Collection[str]) -> list[str]:
    """Returns a phrase for each of the `changed_keys`."""
    now = dict(flatten(config))
    changed = changed_keys(stored, config, free)
    return [f"{key} was {value!r} and is now {now[key]!r}" for key, value in changed.items()]


def require(config: ConfigDict, key: str, holds: bool, wanted: str) -> None:
    """Raises `UsageError` unless `holds`, saying that the key must be `wanted`."""
    if not holds:
        raise UsageError(f"--config.{key} must be {wanted}, not {config[key]!r}.")


def require_choice(config: ConfigDict, key: str, choices: Collection[str]) -> None:
    """Raises `UsageError` unless the key has one of the `choices`."""
    require(config, key, config[key] in choices, f"one of {', '.join(choices)}")


def require_sane_numbers(config: ConfigDict, under_one: tuple[str, ...]) -> None:
    """Refuses unset keys, negative numbers, and 1 or more for a key that ends in one of `under_one`."""
    for key, value in flatten(config):
        require(config, key, value is not None or key in _OPTIONAL_COUNTS, "set")
        if isinstance(value, int | float):
            require(config, key, math.isfinite(value) and value >= 0, "0 or more")
            require(config, key, value < 1 or not key.endswith(under_one), "under 1")


def make_absolute(section: ConfigDict, keys: Collection[str]) -> None:
    """Makes the paths under these keys absolute, so that a run can be resumed from another folder."""
    for key in keys:
        if not (key in ("start", "frozen_encoder", "teacher", "face_model") and is_model_name(section[key])):
            section[key] = _map_paths(absolute, key, section[key])


def is_model_name(given: object) -> bool:
    """Says whether this names a model that comes with a package. A name wins over a folder of that name."""
    return isinstance(given, str) and re.fullmatch(r"shipped(_\w+)?|cascade", given) is not None


def without_folders(section: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Returns a copy with each path cut to its last part, so that a shared model shows no private folder."""
    return section | {key: _map_paths(os.path.basename, key, section[key]) for key in keys}


def _map_paths(change: Callable[[str], str], key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return tuple(_map_paths(change, key, each) for each in value)
    if key in ("sources", "validation"):  # KIND:PATH
        kind, colon, path = value.partition(":")
        return kind + colon + change(path)
    return change(value)
