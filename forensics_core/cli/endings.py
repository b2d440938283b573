"""A command's last lines, and its status when it ran to its end."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from forensics_core.cli.flags import Parser


def finish_study(package: ModuleType, parser: Parser, flags: argparse.Namespace, needs: Sequence[str]) -> int:
    """Writes a study or, given ratings, analyses one. `needs` are the flags without which none is written."""
    given = {
        key: value
        for key, value in vars(flags).items()
        if key != "out" and value != parser.get_default(key) and value != []
    }
    if set(given) == {"study", "ratings"}:
        print(package.analyse_study(out=flags.out, **given)["summary"])
        return finish(flags.out, ())
    if {"study", "ratings"} & set(given) or set(needs) - set(given):
        wanted = " and ".join("PATH" if key == "paths" else f"--{key}" for key in needs)
        parser.error(f"give either {wanted} to write a study, or only --study and --ratings to analyse one")
    page = package.make_study(out=flags.out, **given)
    print(f"Send raters {page}, and keep the key.json beside it to yourself.")
    print(f"Then: {parser.prog} --study={flags.out} --ratings=CSV --out=out")
    return int(bool(json.loads(page.with_name("key.json").read_bytes())["skipped"]))


def finish(out: str, failures: Iterable[object]) -> int:
    print(f"Open {Path(out, 'report.html')}")
    return int(any(failures))


def finish_preparing(prepared: Any, counts: Mapping[str, str]) -> int:
    for line in (*prepared.notes, *(f"Skipped: {sentence}" for sentence in prepared.skipped)):
        print(line, file=sys.stderr)
    for split, count in counts.items():
        print(f"{split}: {count}")
    print(f"{len(prepared.skipped)} skipped. Prepared in {prepared.folder}")
    return int(bool(prepared.skipped))
