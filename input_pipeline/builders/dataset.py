"""What a data set's file states, and the way from a download to its records."""

import functools
import logging
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.builders import store
from input_pipeline.builders.lists import Lists, read_lists
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.records import IMAGES, Schema
from input_pipeline.builders.store import Prepared
from input_pipeline.builders.trees import account, find_roots
from input_pipeline.catalogue import SPLICES
from input_pipeline.homes import home_of


@dataclass(frozen=True)
class Request:
    source: PathLike | None  # the download, or a folder above it
    data_dir: PathLike | None = None
    lists: Lists | None = None
    copy_moves: bool = False
    face_model: PathLike | None = None
    limit: int | None = None  # of each split
    rate: int | None = None  # of face tracks, if not the usual one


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
    markers: tuple[str, ...] = ()  # glob patterns, any of which shows the root; with none, it is the source
    splits: tuple[str, ...] = ("test",)
    takes_lists: bool = False
    has_copy_moves: bool = False  # which are left out unless they are asked for
    cautions: Mapping[str, str] = field(default_factory=dict)  # by config

    def prepare(self, request: Request) -> Prepared:
        """With no source, the set must be prepared already. Raises `UsageError`."""
        home, lists = home_of(request.data_dir, self.name), request.lists
        if request.source:
            return self.build(self.survey(request), request.data_dir)
        copy_moves = request.copy_moves and self.has_copy_moves
        variant = store.AT_RATE.format(request.rate) if request.rate else store.COPY_MOVES * copy_moves
        folders = store.finished(home, lists.config if lists else variant)
        if not folders:
            how = " from these list files" if lists else " with copy-moves" * copy_moves
            how += f" at {request.rate} frames a second" * bool(request.rate)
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

                return Writer(plan, self.schema, self.about, staging, folder).write()

        config = f"{plan.config}-{plan.fingerprint()}"
        # What is left out may have changed since, without changing the records.
        return replace(
            store.describe(store.ensure(home_of(data_dir, self.name), config, write)), notes=plan.notes
        )

    def survey(self, request: Request) -> Plan:
        """The plan of the request's download, whose notes count all that it leaves out."""
        source = Path(request.source or "").expanduser().resolve()
        if not source.is_dir():
            raise self.missing(f"{source} is not a folder.")
        if not (roots := find_roots(source, self.markers)):
            raise self.missing(f"{source} does not hold {self.title}.")
        root, *others = roots
        if others:
            raise UsageError(f"{self.title} is in both {root} and {others[0]}. Name one of them.")
        plan = self.plan(root, replace(request, source=source))
        notes, splits = account(plan, root), plan.splits
        if self.schema.counted and all(entry.spliced for part in splits.values() for entry in part):
            notes += (f"{root} has nothing authentic, so false alarms cannot be measured.",)
        if request.limit:
            splits = {split: entries[: request.limit] for split, entries in splits.items()}
            notes += (f"Only the first {request.limit} of each split were prepared.",)
        return replace(plan, splits=splits, notes=notes)

    def read_lists(self, train_list: PathLike | None, test_list: PathLike | None) -> Lists | None:
        if not (train_list or test_list):
            return None
        if not self.takes_lists:
            raise UsageError(f"List files are for fantastic_reality, not for {self.name}.")
        if not (train_list and test_list):
            raise UsageError("Give both list files: train_list for Rough and test_list for Realistic.")
        return read_lists(train_list, test_list)

    @property
    def about(self) -> dict[str, str]:
        return {"description": self.description, "homepage": self.homepage, "citation": self.citation}

    def missing(self, problem: str) -> UsageError:
        tree = textwrap.indent(textwrap.dedent(self.tree).strip(), "  ")
        advice = f" The download should look like this:\n{tree}\n{self.origin}".rstrip() if tree else ""
        return UsageError(problem + advice)


def splice_set(name: str, **fields: Any) -> Callable[[Planner], Planner]:
    """Registers the `Dataset` that the decorated function plans."""
    return SPLICES.register(name, lambda plan: Dataset(name, IMAGES, plan, **fields))


@functools.cache
def say_once(level: int, message: str) -> None:
    logging.getLogger("magjax").log(level, message)
