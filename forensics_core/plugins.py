"""Runs the user's own Python files: plug-ins and configs."""

import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forensics_base.errors import UsageError

# Found by its place, and with no `__init__.py`, so that it and a user's own `configs` never hide each other.
SHIPPED_CONFIGS = Path(__file__).resolve().parents[1] / "configs"


@contextmanager
def users_code(file: Path, fault: str) -> Iterator[None]:
    """It may import what lies beside `file` or in the working directory, after what is installed."""
    if file.resolve().parent != SHIPPED_CONFIGS:
        sys.path += [each for each in (str(file.resolve().parent), os.getcwd()) if each not in sys.path]
    try:
        yield
    except Exception as error:
        raise UsageError(f"{fault}: {type(error).__name__}: {' '.join(str(error).split())}") from error


def load_plugin(name: str) -> None:
    """A Python file, or a module's name."""
    file = Path(name)
    if not file.is_file() and not all(part.isidentifier() and part != "py" for part in name.split(".")):
        raise UsageError(f"There is no plug-in {name}. Give a Python file, or a module's name.")
    with users_code(file, f"The plug-in {name} cannot be loaded"):
        if not file.is_file():
            importlib.import_module(name)
            return
        # As a module where its name leads to it, so that a config which imports it gets the same one.
        found = importlib.util.find_spec(file.stem) if file.stem.isidentifier() else None
        if found and found.has_location and file.samefile(str(found.origin)):
            importlib.import_module(file.stem)
        else:
            runpy.run_path(name, run_name=str(file.resolve()))
