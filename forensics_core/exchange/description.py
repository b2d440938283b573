"""The `model.json` beside an ONNX network, which says what goes in and what comes out.

Our exports write it, and users write it by hand for other people's networks, so each fault names its field.
docs/exchanging.md has an example.
"""

# ruff: noqa: RUF009  # The calls in the classes make fields, as `dataclasses.field` does.

import dataclasses
import difflib
import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from forensics_base.errors import UsageError

FILE = "model.json"
VERSION = 1
EXAMPLE = (
    '{"task": "splices", "layout": "NCHW", "channels": "RGB", "range": [0, 1], "map": {"values": "logits"}}'
)
_TASKS = ("splices", "video", "quality")
LONGEST = 4096  # No side of a network's input may be longer.


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_side(value: Any) -> bool:
    return type(value) is int and 0 < value <= LONGEST


def _is_list(value: Any, of: Callable[[Any], bool], *lengths: int) -> bool:
    return isinstance(value, list) and len(value) in lengths and all(map(of, value))


def _rule(
    wanted: str, holds: Callable[[Any], bool], default: Any = None, tasks: Collection[str] = _TASKS
) -> Any:
    """Declares a field: what it must be, in words and as a test, its default, and the tasks that have it."""
    return field(default=default, metadata={"wanted": wanted, "holds": holds, "tasks": tasks})


def _choice(*choices: str, default: Any = dataclasses.MISSING) -> Any:
    return _rule(f"one of {', '.join(map(json.dumps, choices))}", lambda x: x in choices, default)


def _of_type(kind: type, default: Any = None, tasks: Collection[str] = _TASKS) -> Any:
    wanted = {str: "text", bool: "true or false", dict: "an object in { }", int: "a whole number"}[kind]
    return _rule(wanted, lambda x: type(x) is kind, default, tasks)


def _side(default: int | None = None, tasks: Collection[str] = _TASKS) -> Any:
    return _rule(f"a whole number from 1 to {LONGEST}", _is_side, default, tasks)


def _between(low: float, high: float, default: float, tasks: Collection[str]) -> Any:
    return _rule(
        f"a number from {low} to {high}", lambda x: _is_number(x) and low <= x <= high, default, tasks
    )


@dataclass(frozen=True, kw_only=True)
class Output:
    """How to read one of a network's outputs."""

    # "logits" of several channels go through a softmax, and "separate_logits" each through a sigmoid.
    values: str = _choice("logits", "separate_logits", "probabilities")
    output: str | None = _of_type(str)  # its name, if the network has several
    channel: int | None = _of_type(int)  # the one to read, if it has several
    inverted: bool = _of_type(bool, False)  # true if a high value means honest


@dataclass(frozen=True, kw_only=True)
class Description:
    """The fields of a `model.json`. Those that would give wrong scores if guessed have no default."""

    version: int = _rule(f"{VERSION} (for a higher one, upgrade magjax)", lambda x: x == VERSION, VERSION)
    task: str = _choice(*_TASKS)
    file: str | None = _of_type(str)  # the network, if the folder has several
    about: str | None = _of_type(str)  # a note for people

    layout: str = _choice("NCHW", "NHWC", "CHW", "HWC")
    channels: str = _choice("RGB", "BGR")
    range: Sequence[float] = _rule(
        "the values of black and white, such as [0, 1], [-1, 1] or [0, 255]",
        lambda x: _is_list(x, _is_number, 2) and x[0] != x[1],
        dataclasses.MISSING,
    )
    mean: Any = _rule("one number or three", lambda x: _is_number(x) or _is_list(x, _is_number, 1, 3), 0)
    std: Any = _rule(
        "one number or three, over 0",
        lambda x: _is_list(x if isinstance(x, list) else [x], lambda x: _is_number(x) and x > 0, 1, 3),
        1,
    )

    size: Any = _rule(
        f"a side or [height, width], from 1 to {LONGEST}", lambda x: _is_side(x) or _is_list(x, _is_side, 2)
    )
    short_side: int | None = _side()  # A picture is scaled to it, and its middle is cut out at `size`.
    longest: int = _side(1024, ["splices"])  # With no size, a larger photo is shrunk to this.
    multiple: int = _side(1, ["splices"])  # With no size, each side is rounded to a multiple of this.
    filter: str = _choice("area", "nearest", "bilinear", "bicubic", "lanczos", default="area")
    # These three are as in a config's `inference` section.
    sides: Sequence[int] | None = _rule(
        "a list of up to 8 short sides", lambda x: _is_list(x, _is_side, *range(1, 9)), None, ["splices"]
    )
    keep_shape: bool = _of_type(bool, False, ["splices"])
    smoothing: float = _between(0, 1, 0.0, ["splices"])

    map: Any = _of_type(dict, None, ["splices"])  # Each of these two is read into an `Output`.
    score: Any = _of_type(dict)
    calibration: Mapping[str, Any] | None = _of_type(dict)

    margin: float = _between(0.9, 1.5, 1.3, ["video"])  # a crop's side over the face's
    rate: int = _rule(
        "a multiple of 5 up to 60", lambda x: type(x) is int and x in range(5, 61, 5), 5, ["video"]
    )
    # With `tracks`, the network pools up to `frames` faces in a row into one score and one vector, `track`.
    # `tracks` names a second network, which judges a video from those vectors.
    tracks: str | None = _of_type(str, None, ["video"])
    frames: int = _side(4, ["video"])
    over_windows: str = _rule('"mean" or "max"', lambda x: x in ("mean", "max"), "mean", ["video"])
    crowd_discount: float = _between(0, 100, 1.0, ["video"])
    skim: bool = _of_type(bool, False, ["video"])  # as in a config

    detail: int | None = _side(None, ["quality"])  # as in a config's `data` section
    threshold: float = _between(0, 1, 0.6, ["quality"])
    features: str | None = _of_type(str, None, ["quality"])  # the output that an evaluation probes

    # An export's record of where it came from. The network runs without these.
    sha256: str | None = _of_type(str)
    step: int = _of_type(int, 0)
    config: Mapping[str, Any] | None = _of_type(dict)
    facts: Mapping[str, Any] | None = _of_type(dict)
    figures: Mapping[str, Any] | None = _of_type(dict)


def refuse(path: Path, name: str, fault: str) -> NoReturn:
    """Raises the `UsageError` for a fault in one field of a description."""
    raise UsageError(f'{path}: "{name}" {fault}.')


def read_fields(path: Path) -> dict[str, Any]:
    """Returns a description as it was written, in any encoding that JSON allows. Raises `UsageError`."""

    def once(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        if twice := [name for name in names if names.count(name) > 1]:
            refuse(path, twice[0], "is given twice")
        return dict(pairs)

    if not path.is_file():
        raise UsageError(f"{path.parent} needs a {FILE} that describes its network, such as {EXAMPLE}")
    try:
        fields = json.loads(path.read_bytes(), object_pairs_hook=once)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is not JSON: {error.msg}, in line {error.lineno}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text.") from error
    if not isinstance(fields, dict):
        raise UsageError(f"{path} must hold one object, such as {EXAMPLE}")
    return fields


def described(path: Path, fields: Mapping[str, Any]) -> Description:
    """Checks all that can be checked without the network. A null counts as left out. Raises `UsageError`."""
    given = _checked(path, Description, fields)
    for rule in dataclasses.fields(Description):
        if rule.name in given and given["task"] not in rule.metadata["tasks"]:
            refuse(path, rule.name, f'does not go with the "task" {given["task"]}')
    for name in given.keys() & {"map", "score"}:
        given[name] = Output(**_checked(path, Output, given[name], f"{name}."))
    if not given.keys() & {"map", "score"}:
        name = "map" if given["task"] == "splices" else "score"
        other = ' If the network gives only a score, describe that as "score".' if name == "map" else ""
        refuse(path, name, f'is missing.{other} It must be an object such as {{"values": "logits"}}')
    exclusive = {
        "sides": ("size", "longest", "short_side", "score", "filter"),
        "size": ("longest", "multiple"),
        "short_side": ("map", "longest", "multiple"),  # The map would cover only the middle.
    }
    for name, others in exclusive.items():
        if name in given and (clashes := [other for other in others if other in given]):
            refuse(path, name, f'does not go with "{clashes[0]}"')
    for name in given.keys() & {"keep_shape", "smoothing"}:
        if "sides" not in given:
            refuse(path, name, 'needs "sides"')
    _check_calibration(path, given.get("calibration", {}))
    return Description(**given)


def _check_calibration(path: Path, calibration: Mapping[str, Any]) -> None:
    """Checks the keys that change a score. `export --calibrate` writes others too, which a report quotes."""
    if calibration and not calibration.keys() & {"shift", "map", "score", "centre", "outdated"}:
        refuse(path, "calibration", 'needs a "shift", the log-odds over which a file is flagged')
    for name in calibration.keys() & {"map", "score"}:
        if not _is_list(calibration[name], _is_number, 2):
            refuse(path, f"calibration.{name}", "must be a slope and an offset, such as [1, 0]")
    of_faces = ("centre", "between", "alone", "within", "false_alarms") if "centre" in calibration else ()
    counted = ("honest", "flagged", "false_alarms") if "honest" in calibration else ()
    for name in *of_faces, *counted, *calibration.keys() & {"shift", "false_alarms"}:
        if not _is_number(calibration.get(name)):
            refuse(path, f"calibration.{name}", "must be a number")
    if "honest" in calibration and not _is_list(calibration.get("interval"), _is_number, 2):
        refuse(path, "calibration.interval", "must be two numbers")


def _checked(path: Path, kind: Any, fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    rules = {rule.name: rule for rule in dataclasses.fields(kind)}
    given = {name: value for name, value in fields.items() if value is not None}
    for name in fields:
        if name not in rules:
            meant = difflib.get_close_matches(name.lower(), rules, 1)
            hint = f'The nearest is "{prefix}{meant[0]}"' if meant else f"The fields are {', '.join(rules)}"
            refuse(path, prefix + name, f"is no field. {hint}")
    for name, rule in rules.items():
        wanted = rule.metadata["wanted"]
        if name not in given and rule.default is dataclasses.MISSING:
            refuse(path, prefix + name, f"is missing. It must be {wanted}")
        if name in given and not rule.metadata["holds"](given[name]):
            refuse(path, prefix + name, f"must be {wanted}, not {json.dumps(given[name])[:80]}")
    return given
