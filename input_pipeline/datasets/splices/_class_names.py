"""FantasticReality's classes.json, whose form no public source shows."""

import json
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError

# The paper's ten for its other task, and our choice when the download names none.
DEFAULT_CLASSES = ("person", "car", "truck", "van", "bus", "building", "cat", "dog", "tram", "boat")
_NO_OBJECT = {"background", "bg", "none", "unlabeled", "unlabelled", "void"}


def read_class_names(path: Path) -> tuple[str, ...]:
    """The names of classes 1, 2 and so on."""
    try:
        names = _by_number(json.loads(path.read_bytes()))
        if not (_is_no_object(names.pop(0, "none")) and 0 < min(names) <= max(names) < 256):
            raise ValueError(names)
    except (OSError, ValueError, TypeError, KeyError, IndexError) as error:
        raise UsageError(
            f'{path} cannot be read as class names. Write it as a list such as ["person", "car"], '
            "where the first name is the class maps' value 1 and 0 is no object."
        ) from error
    return tuple(names.get(number, f"class {number}") for number in range(1, max(names) + 1))


def _by_number(content: Any) -> dict[int, str]:
    if isinstance(content, dict):
        if all(key.isdigit() for key in content):
            return {int(number): str(name) for number, name in content.items()}
        return {int(number): name for name, number in content.items()}
    if not isinstance(content, list):
        raise TypeError(content)
    if all(isinstance(name, str) for name in content):
        return dict(enumerate(content, start=0 if _is_no_object(content[0]) else 1))
    return {int(item["id"]): str(item["name"]) for item in content}


def _is_no_object(name: str) -> bool:
    return name.strip("_").lower() in _NO_OBJECT
