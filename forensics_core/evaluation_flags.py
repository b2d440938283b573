"""The flags that choose sets of files. A repeated flag gives one value for each set, or is refused."""

import argparse
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli

Paths = PathLike | Sequence[PathLike | None] | None


class Once(argparse.Action):
    """Stores a flag's value and refuses a second one, where argparse would keep the last without a word."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest)) is not self.default and earlier != value:
            parser.error(f"give {flag} once, and not as both {earlier} and {value}")
        setattr(namespace, self.dest, value)


def refuse_repeats(parser: cli.Parser) -> None:
    """Makes `Once` the action of the plain flags that are added from now on."""
    parser.register("action", None, Once)


def add_for_each_set(parser: cli.Parser, flag: str, metavar: str, help: str) -> None:
    """Adds a flag that takes one value, and may be repeated for further sets."""
    parser.add_argument(flag, metavar=metavar, action="append", help=f"{help}; may be repeated")


def add_dataset_flags(
    parser: cli.Parser, names: Iterable[str], data_help: str, several: bool, required: bool = False
) -> None:
    """Adds `--dataset`, `--data` and `--data_dir`. With `several`, the first two may be repeated."""
    action: Any = "append" if several else Once
    more = "; may be repeated" if several else ""
    choices = f"{', '.join(names)}, or a plug-in's"
    parser.add_argument("--dataset", metavar="NAME", action=action, required=required, help=choices + more)
    parser.add_argument("--data", metavar="DIR", action=action, help=data_help + more)
    cli.add_data_dir(parser)


def add_with_trained_on(parser: cli.Parser) -> None:
    """Adds `--with_trained_on`."""
    parser.add_argument("--with_trained_on", action="store_true", help="keep files that a model trained on")


def as_list(given: Any) -> list[Any]:
    """Returns the values of an argument that may be left out, one value, or several."""
    if given is None or isinstance(given, str | os.PathLike):
        return [given] if given else []
    return list(given)


def paired(flag: str, given: Any, *, shared: bool = False, **leaders: Sized) -> list[Any]:
    """Returns the value of `--flag`, or None, for each set. With `shared`, one value may serve all sets.

    `leaders` are the flags that name the sets, such as `--images`, each with its values.
    """
    values = [value or None for value in as_list(given)]
    counts = {leader: len(sets) for leader, sets in leaders.items() if sets}
    if not any(values):
        return [None] * sum(counts.values())
    if shared and len(set(values)) == 1:
        return values[:1] * sum(counts.values())
    if not counts:
        raise UsageError(f"--{flag} goes with --{' or --'.join(leaders)}.")
    if len(counts) > 1:  # The order between flags of two names is lost.
        raise UsageError(f"With both --{' and --'.join(counts)}, give one --{flag} for all of them.")
    ((leader, count),) = counts.items()
    if len(values) != count:
        raise UsageError(
            f"{len(values)} --{flag} cannot be paired with {count} --{leader}. Give one for each, in the "
            f"same order, and an empty --{flag}= for a set that has none."
        )
    return values


def finish(out: str, metrics: Mapping[str, Any]) -> int:
    """Prints the summary. Returns the exit status, which is 1 if any method skipped a file."""
    print(Path(out, "summary.md").read_text("utf-8"))
    return cli.finish(out, _skipped(metrics))


def _skipped(metrics: Mapping[str, Any]) -> Iterator[int]:
    for entry in metrics.values():
        yield from [entry["skipped"]] if isinstance(entry.get("skipped"), int) else _skipped(entry)
