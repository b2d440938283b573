"""Names for the parts that can be exchanged. Built-in parts and users' own register alike."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from input_pipeline.errors import UsageError

Part = TypeVar("Part")
Decorated = TypeVar("Decorated")


def modules_of(package: str) -> list[str]:
    """Their names, without importing them. A module whose name starts with `_` is a helper."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return sorted(module.name for module in found if not module.name.startswith("_"))


class Registry(Mapping[str, Part], Generic[Part]):
    """The built-in part `x` is the module `<package>.x`, which is imported when it is first asked for.

    Any other name must have been registered already: a name in a stored file never causes an import.
    """

    def __init__(self, kind: str, package: str) -> None:
        self._kind, self._package = kind, package
        self._parts: dict[str, Part] = {}
        self._origins: dict[str, tuple[str, str]] = {}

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
            built_in = name in modules_of(self._package) and module != f"{self._package}.{name}"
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
            importlib.import_module(f"{self._package}.{name}")
        return self._parts[name]

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*modules_of(self._package), *self._parts]))

    def __len__(self) -> int:
        return sum(1 for _ in self)
