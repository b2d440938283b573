"""`magjax study`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import magjax
from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from input_pipeline.media.files import listed


def make_study(
    real: PathLike, fake: PathLike | Iterable[PathLike], out: PathLike, *, count: int = 50
) -> Path:
    """Writes `study.html`, whose path it returns, and `key.json`. Raises `UsageError`.

    Up to `count` pictures are drawn from the `real` folder, and from each `fake` one.
    """
    from magjax.studies import write_real_or_fake

    return write_real_or_fake([os.fspath(folder) for folder in (real, *listed(fake))], out, count)


def analyse_study(study: PathLike, ratings: PathLike | Iterable[PathLike], out: PathLike) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html`, and returns the first's content.

    `ratings` are the CSVs that raters saved, or folders of them. Raises `UsageError`.
    """
    from forensics_core.study.ratings import read_ratings
    from magjax.studies import DESIGN, fooling_rates

    return fooling_rates(read_ratings(study, ratings, [DESIGN]), out)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a real-or-fake study for raters, or analyses their answers.

    magjax study --real=retro --fake=out/translated --out=study
    magjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("--real", metavar="DIR", help="real photos")
    cli.add_repeated(parser, "--fake", "fake", "DIR", "one method's pictures")
    parser.add_argument("--count", type=int, help="the most pictures from each folder (default: 50)")
    cli.add_ratings(parser)
    return cli.finish_study(magjax, parser, parser.parse_args(arguments), ("real", "fake"))
