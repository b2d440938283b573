"""Small synthetic tasks, each of which only one of the papers' ideas can solve.

Every module here has `TASKS`, which holds a function by name. It takes a seed, trains with the idea and
without it through the product's own networks, losses and step, and returns its `Row`s.
"""

import importlib
import math
import pkgutil
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One figure of a task, for which higher is better, and its bars."""

    idea: str
    figure: str
    with_idea: float
    at_least: float  # This is the bar for `with_idea`.
    without: float | None = None  # It is None if the task has no such run.
    at_most: float = math.inf  # This is the bar for `without`.

    @property
    def passed(self) -> bool:
        """Whether both bars are met. A figure that is not a number meets none."""
        return self.with_idea >= self.at_least and (self.without is None or self.without <= self.at_most)


Task = Callable[[int], list[Row]]


def all_tasks() -> dict[str, Task]:
    """Returns the tasks of every module in this package."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return {name: task for module in modules for name, task in module.TASKS.items()}
