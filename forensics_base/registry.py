"""Names for the parts that can be exchanged. Built-in parts and users' own register alike."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from forensics_base.errors import UsageError

Part = TypeVar("Part")
Decorated = TypeVar("Decorated")


def modules_of(package: str) -> list[str]:
    """Their names, without importing them. A module whose name starts with `_` is a helper."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in found if not module.name.startswith("_"))


class Registry(Mapping[str, Part], Generic[Part]):
    """`built_in` gives the module that registers each built-in part. It is imported on first use.

    Any other name must have been registered already: a name in a stored file never causes an import.
    """

    def __init__(self, kind: str, built_in: Mapping[str, str] | str) -> None:
        self._kind, self._given = kind, built_in
        self._parts: dict[str, Part] = {}
        self._origins: dict[str, tuple[str, str]] = {}

    @property
    def _built_in(self) -> Mapping[str, str]:
        if isinstance(self._given, str):
            return {name: f"{self._given}.{name}" for name in modules_of(self._given)}
        return self._given

    def register(
        self, name: str, make: Callable[[Any], Part] | None = None
    ) -> Callable[[Decorated], Decorated]:
        """A decorator that enters a function or class, or what `make` makes of it, and leaves it as it is."""
        if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
            raise UsageError(
                f'Give the {self._kind} a name of letters, digits and _, such as ("mine"), not {name!r}.'
            )

        def enter(thing: Any) -> Any:
            module, title = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
            built_in = self._built_in.get(name, module) != module
            # A config file that defines a part is run at each load, and a notebook's cell at each edit.
            if built_in or self._origins.setdefault(name, (module, title)) != (module, title):
                raise UsageError(f"The {self._kind} {name} exists already. Choose another name.")
            self._parts[name] = make(thing) if make else thing
            return thing

        return enter

    def require(self, name: str) -> None:
        if name not in self:
            raise UsageError(
                f"There is no {self._kind} {name!r}. Choose from {', '.join(self)}, or give the file that "
                "registers it with --plugin=FILE."
            )

    def __getitem__(self, name: str) -> Part:
        """Raises `UsageError`."""
        self.require(name)
        if name not in self._parts:
            importlib.import_module(self._built_in[name])
        return self._parts[name]

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._built_in, *self._parts]))

    def __len__(self) -> int:
        return sum(1 for _ in self)
