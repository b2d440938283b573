"""What the `evaluate` commands share. A flag that is given twice is paired with its like, or refused."""

import argparse
import os
from collections.abc import Iterable, Mapping, Sized
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_core import cli


class Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest)) is not self.default and earlier != value:
            parser.error(f"give {flag} once, and not as both {earlier} and {value}")
        setattr(namespace, self.dest, value)


def refuse_repeats(parser: cli.Parser) -> None:
    """For the plain flags that are added from now on. argparse would keep the last value without a word."""
    parser.register("action", None, Once)


def add_each(parser: cli.Parser, flag: str, metavar: str, help: str) -> None:
    parser.add_argument(flag, metavar=metavar, action="append", help=f"{help}; may be repeated")


def each(given: Any) -> list[Any]:
    """Of an argument that may be left out, one value, or a list."""
    if given is None or isinstance(given, str | os.PathLike):
        return [given] if given else []
    return list(given)


def paired(flag: str, given: Any, *, shared: bool = False, **leaders: Sized) -> list[Any]:
    """A value, or None, for each set that the `leaders` name. One `shared` value serves them all."""
    values, counts = [value or None for value in each(given)], {k: len(v) for k, v in leaders.items() if v}
    if not any(values) or (shared and len(set(values)) == 1):
        return (values[:1] or [None]) * sum(counts.values())
    if not counts:
        raise UsageError(f"--{flag} goes with --{' or --'.join(leaders)}.")
    if len(counts) > 1:  # the order between flags of two names is lost
        raise UsageError(f"With both --{' and --'.join(counts)}, give one --{flag} for all of them.")
    ((leader, count),) = counts.items()
    if len(values) != count:
        raise UsageError(
            f"{len(values)} --{flag} cannot be paired with {count} --{leader}. Give one for each, in the "
            f"same order, and an empty --{flag}= for a set that has none."
        )
    return values


def finish(out: str, metrics: Mapping[str, Any]) -> int:
    print(Path(out, "summary.md").read_text("utf-8"))
    return cli.finish(out, _skipped(metrics))


def _skipped(metrics: Mapping[str, Any]) -> Iterable[int]:
    """Of each method, on one set or on several."""
    for entry in metrics.values():
        yield from [entry["skipped"]] if isinstance(entry.get("skipped"), int) else _skipped(entry)
