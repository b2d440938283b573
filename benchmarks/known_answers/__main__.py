"""python -m benchmarks.known_answers [NAME ...] [--seed=0]

Runs the known-answer tasks, or those that are named, and prints a Markdown table. It needs no data, and
exits with 1 if a figure misses its bar.
"""

import argparse
import math
import time
from collections.abc import Mapping, Sequence

from benchmarks.known_answers import Row, Task, all_tasks
from forensics_core import process

COLUMNS = ("task", "idea", "figure", "with", "without", "bar", "passed", "CPU seconds")


def cells_of(row: Row) -> list[str]:
    """Returns a row's cells from its idea to whether it passed."""
    without = "" if row.without is None else f"{row.without:.2f}"
    bar = f"at least {row.at_least:g}" + (f"; at most {row.at_most:g}" if row.at_most < math.inf else "")
    return [row.idea, row.figure, f"{row.with_idea:.2f}", without, bar, "yes" if row.passed else "**no**"]


def run(tasks: Mapping[str, Task], seed: int) -> bool:
    """Prints each task's rows as soon as it ends, and says whether all of them passed."""

    def show(cells: Sequence[str]) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    show(COLUMNS)
    show(["---"] * len(COLUMNS))
    passed = True
    for name, task in tasks.items():
        started = time.process_time()
        first, *others = rows = task(seed)
        show([f"`{name}`", *cells_of(first), f"{time.process_time() - started:.0f}"])
        for row in others:
            show(["", *cells_of(row), ""])
        passed &= all(row.passed for row in rows)
    return passed


def main() -> None:
    tasks = all_tasks()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(tasks))
    parser.add_argument("--seed", type=int, default=0, help="of the starting weights and the examples")
    flags = parser.parse_args()
    if unknown := [name for name in flags.names if name not in tasks]:
        parser.error(f"There is no task {unknown[0]}. Choose from {', '.join(tasks)}.")
    process.keep_freed_memory()
    raise SystemExit(0 if run({name: tasks[name] for name in flags.names or tasks}, flags.seed) else 1)


if __name__ == "__main__":
    main()
