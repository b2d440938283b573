"""From a config to the task that it names, and into the loop."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_base.registry import Decorated, Registry
from forensics_core.config import make_absolute, require_sane_numbers
from forensics_core.training import loop
from forensics_core.upgrades import upgrade


@dataclass(frozen=True)
class TaskKind:
    build: Callable[[ConfigDict], loop.Task]  # it checks the config before it opens any data
    command: str  # that uses the trained model
    paths: tuple[str, ...]  # the keys under `data` that name files
    free: tuple[str, ...] = ()  # the keys that may change between starts, beside those of every task
    under_one: tuple[str, ...] = ()  # the endings of keys that are shares, likewise


class Tasks(Registry[TaskKind]):
    def __init__(self, program: str, example: str, modules: Mapping[str, str]) -> None:
        super().__init__("task", modules)
        self._refusal = f"This is no {program} config. Start from a copy of {example}."

    def task(self, name: str, **facts: Any) -> Callable[[Decorated], Decorated]:
        """Registers a `TaskKind`'s `build`."""
        return self.register(name, lambda build: TaskKind(build, **facts))

    def train(self, config: ConfigDict, workdir: PathLike) -> None:
        config = copy.deepcopy(config).unlock()
        upgrade(config)
        if config.lock().task not in self:
            raise UsageError(
                f"{self._refusal} Its task is {config.task!r}, and not one of {', '.join(self)}."
            )
        kind = self[config.task]
        shares = ("dropout", "momentum", "beta1", "beta2", "average_decay", *kind.under_one)
        require_sane_numbers(config, under_one=shares)
        make_absolute(config.data, kind.paths)
        loop.run(config, workdir, kind.build, kind.free)
