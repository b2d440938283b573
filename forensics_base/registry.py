"""Finding code by name: registries of exchangeable parts, users' plug-ins, and lazy public names."""

import ast
import importlib
import importlib.util
import os
import pickle
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike

Part = TypeVar("Part")
Decorated = TypeVar("Decorated")
_PARTS: dict[tuple[str, ...], dict[str, Any]] = {}  # A key is a registry's kind and its built-in names.
_VARIABLES = "QNETJAX_FACE_MODEL", "MAGJAX_BACKBONES"  # An empty one counts as unset.
_FOLDERS: list[str] = []  # These were added to `sys.path` for users' files.


class Registry(Mapping[str, Part], Generic[Part]):
    """The parts of one kind, such as annotators, by name. Built-in parts and users' own register alike.

    `built_in` gives the module that registers each built-in part, which is imported on first use. Any other
    name must have been registered already, so a name in a stored file never causes an import.
    """

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self._kind = kind
        self._built_in = built_in
        self._parts: dict[str, Part] = _PARTS.setdefault((kind, *built_in), {})
        self._origins: dict[str, tuple[str, str]] = {}

    def register(
        self, name: str, make: Callable[[Any], Part] | None = None
    ) -> Callable[[Decorated], Decorated]:
        """Returns a decorator that registers a function or class, or `make` of it, under `name`."""
        if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
            raise UsageError(
                f'Give the {self._kind} a name of letters, digits and _, such as ("mine"), not {name!r}.'
            )

        def enter(thing: Any) -> Any:
            module = getattr(thing, "__module__", "")
            origin = module, getattr(thing, "__qualname__", "")
            is_built_in = self._built_in.get(name, module) != module
            # The same definition may come again: a config file is run at each load, and a cell at each edit.
            if is_built_in or self._origins.setdefault(name, origin) != origin:
                raise UsageError(f"The {self._kind} {name} exists already. Choose another name.")
            self._parts[name] = make(thing) if make else thing
            return thing

        return enter

    def require(self, name: str) -> None:
        """Raises `UsageError` if there is no such part, without importing it."""
        if name not in self:
            raise UsageError(
                f"There is no {self._kind} {name!r}. Choose from {', '.join(self)}, or give the file that "
                "registers it with --plugin=FILE."
            )

    def __getitem__(self, name: str) -> Part:
        self.require(name)
        if name not in self._parts:
            importlib.import_module(self._built_in[name])
        return self._parts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._built_in, *self._parts]))

    def __len__(self) -> int:
        return len(self._built_in.keys() | self._parts.keys())


def load_plugin(name: str) -> None:
    """Runs a Python file, or imports a module, so that it registers its parts."""
    file = Path(name)
    is_module_name = all(part.isidentifier() and part != "py" for part in name.split("."))
    if not file.is_file() and not is_module_name:
        raise UsageError(f"There is no plug-in {name}. Give a Python file, or a module's name.")
    allow_imports_beside(file)
    with running_users_code(f"The plug-in {name} cannot be loaded"):
        if not file.is_file():
            importlib.import_module(name)
            return
        # It is imported if its name leads to it, so that a config which imports it gets the same module.
        found = importlib.util.find_spec(file.stem) if file.stem.isidentifier() else None
        if found and found.has_location and file.samefile(str(found.origin)):
            importlib.import_module(file.stem)
        else:
            runpy.run_path(name, run_name=str(file.resolve()))


def allow_imports_beside(file: Path) -> None:
    """Lets a user's file import what lies beside it or in the working directory. Installed modules win."""
    _add_folders([str(file.resolve().parent), os.getcwd()])


def _add_folders(folders: Iterable[str]) -> None:
    for folder in folders:
        for known in sys.path, _FOLDERS:
            if folder not in known:
                known.append(folder)


def seen_by_worker(folder: PathLike) -> PathLike:
    """Returns one of the client's folders, or raises `UsageError` if this worker cannot see it."""
    if not os.path.isdir(folder):
        raise UsageError(f"A worker cannot see {folder}. All need the same files under the same paths.")
    return folder


class Portable:
    """Wraps a function so that it runs in another process as it would in this one.

    It takes along the parts that the user has registered, the working directory, and the environment
    variables that choose a model. Making one raises `UsageError` if they cannot be pickled.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        import cloudpickle

        users = {key: {n: part for n, part in own.items() if n not in key[1:]} for key, own in _PARTS.items()}
        with running_users_code("The model or a plug-in cannot be sent to the workers"):
            self._pickled = cloudpickle.dumps((users, function))
        self._directory, self._folders = os.getcwd(), [*_FOLDERS]
        self._variables = {name: os.environ.get(name, "") for name in _VARIABLES}
        self._function: Callable[..., Any] | None = None

    def __call__(self, item: Any) -> Any:
        os.chdir(seen_by_worker(self._directory))  # A worker may serve other users between two calls.
        os.environ.update(self._variables)
        if self._function is None:
            _add_folders([*self._folders, self._directory])
            with running_users_code("A worker cannot load the model or a plug-in"):
                users, self._function = pickle.loads(self._pickled)
            for key, parts in users.items():
                _PARTS.setdefault(key, {}).update(parts)
        return self._function(item)

    def unload(self) -> None:
        """Frees all that the function has loaded. The next call starts afresh."""
        self._function = None


@contextmanager
def running_users_code(fault: str) -> Iterator[None]:
    """Turns any exception into a `UsageError` of one line, which begins with `fault`."""
    try:
        yield
    except Exception as error:
        raise UsageError(f"{fault}: {type(error).__name__}: {' '.join(str(error).split())}") from error


def lazy_imports(package: str, file: str) -> Callable[[str], Any]:
    """Returns a package's `__getattr__`, which runs each import of its `TYPE_CHECKING` block on use."""
    (block,) = (node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If))
    targets = {
        alias.asname or alias.name: f"{statement.module}:{alias.name}"
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }

    def find(name: str) -> Any:
        if name not in targets:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return pkgutil.resolve_name(targets[name])

    return find
