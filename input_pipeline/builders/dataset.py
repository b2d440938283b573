"""What a data set's file states, and the way from a download to its records."""

import functools
import logging
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from input_pipeline.builders import store
from input_pipeline.builders.lists import Lists
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.records import IMAGES, Schema
from input_pipeline.builders.store import Prepared
from input_pipeline.catalogue import SPLICES
from input_pipeline.errors import UsageError
from input_pipeline.homes import home_of
from input_pipeline.media.files import IMAGE_SUFFIXES, PathLike, files_under


@dataclass(frozen=True)
class Request:
    source: PathLike | None  # the download, or a folder above it
    data_dir: PathLike | None = None
    lists: Lists | None = None
    copy_moves: bool = False
    face_model: PathLike | None = None


Planner = Callable[[Path, Request], Plan]  # of the download's root; it reads names only


@dataclass(frozen=True)
class Dataset:
    name: str
    schema: Schema
    plan: Planner
    title: str
    description: str = ""
    homepage: str = ""
    citation: str = ""
    tree: str = ""
    origin: str = ""  # where to obtain it
    markers: tuple[str, ...] = ("*",)  # glob patterns, any of which shows that a folder is the root
    splits: tuple[str, ...] = ("test",)
    takes_lists: bool = False
    has_copy_moves: bool = False  # which are left out unless they are asked for
    cautions: Mapping[str, str] = field(default_factory=dict)  # by config

    def prepare(self, request: Request) -> Prepared:
        """With no source, the set must be prepared already. Raises `UsageError`."""
        home, lists = home_of(request.data_dir, self.name), request.lists
        if request.source:
            return self.build(self.plan(self.find_root(Path(request.source)), request), request.data_dir)
        copy_moves = request.copy_moves and self.has_copy_moves
        folders = store.finished(home, lists.config if lists else store.COPY_MOVES * copy_moves)
        if not folders:
            how = " from these list files" if lists else " with copy-moves" * copy_moves
            raise self.missing(f"{self.name} is not prepared{how} in {home}, and no download was given.")
        prepared = store.describe(folders[0])
        if len(folders) > 1:
            say_once(
                logging.WARNING,
                f"{home} holds {len(folders)} prepared copies. Using the latest, {folders[0].parent.name}, "
                f"made from {prepared.source}; name the download to choose another.",
            )
        return prepared

    def build(self, plan: Plan, data_dir: PathLike | None) -> Prepared:
        """Unless the records of this very plan are there."""

        def write(staging: Path, folder: Path) -> Path:
            with quiet():
                from input_pipeline.builders.writer import Writer

                about = {key: getattr(self, key) for key in ("description", "homepage", "citation")}
                return Writer(plan, self.schema, about, staging, folder).write()

        config = f"{plan.config}-{plan.fingerprint()}"
        return store.describe(store.ensure(home_of(data_dir, self.name), config, write))

    def find_root(self, source: Path) -> Path:
        """The root, at most two levels under `source`, or just over it if that is the image folder."""
        source = source.expanduser().resolve()
        if not source.is_dir():
            raise self.missing(f"{source} is not a folder.")
        for depth in ("", "[!.]*/", "[!.]*/[!.]*/"):
            folders = source.glob(depth) if depth else [source]
            roots = sorted(path for path in folders if "__MACOSX" not in path.parts and self._is_root(path))
            if len(roots) > 1:
                raise UsageError(f"{self.title} is in both {roots[0]} and {roots[1]}. Name one of them.")
            if roots:
                return roots[0]
        if any(each.startswith(f"{source.name}/") for each in self.markers) and self._is_root(source.parent):
            return source.parent
        raise self.missing(f"{source} does not hold {self.title}.")

    def missing(self, problem: str) -> UsageError:
        tree = textwrap.indent(textwrap.dedent(self.tree).strip(), "  ")
        return UsageError(f"{problem} The download should look like this:\n{tree}\n{self.origin}")

    def _is_root(self, folder: Path) -> bool:
        try:
            return any(any(folder.glob(marker)) for marker in self.markers)
        except PermissionError:  # a neighbour such as lost+found
            return False


def splice_set(name: str, **fields: Any) -> Callable[[Planner], Planner]:
    """Registers the `Dataset` that the decorated function plans."""
    return SPLICES.register(name, lambda plan: Dataset(name, IMAGES, plan, **fields))


def by_stem(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """A folder's files by their names without the ending; none if there is no such folder."""
    return {path.stem: path for path in files_under(folder, suffixes)}


@functools.cache
def say_once(level: int, message: str) -> None:
    logging.getLogger("magjax").log(level, message)
