"""`qnetjax study`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import qnetjax
from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from qnetjax.commands._flags import add_models


def make_study(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    design: str,
    model: PathLike | None = None,
    *,
    count: int = 100,
    cropped: bool = False,
    face_model: PathLike | None = None,
    resume: bool = False,
) -> Path:
    """Writes `study.html`, whose path it returns, and `key.json`. Raises `UsageError`.

    `design` is `pairs`, drawn at random, or `levels`, whose faces are spread over the score ranges. There
    are up to `count` questions, and no face is shown twice.
    """
    from forensics_core.reports.runner import run
    from forensics_core.study.page import check_request
    from qnetjax.studies import DESIGNS, Study

    if design not in DESIGNS:
        raise UsageError(f"--design must be {' or '.join(DESIGNS)}, not {design!r}.")
    check_request(out, count)
    run(Study(model, cropped, face_model, design, count), paths, out, resume)
    return Path(out, "study.html")


def analyse_study(study: PathLike, ratings: PathLike | Iterable[PathLike], out: PathLike) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html`, and returns the first's content.

    `ratings` are the CSVs that raters saved, or folders of them. Raises `UsageError`.
    """
    from forensics_core.study.ratings import read_ratings
    from qnetjax.studies import DESIGNS, against_pairs, good_faces

    found = read_ratings(study, ratings, list(DESIGNS.values()))
    return (against_pairs if found.key["design"] == "pairs" else good_faces)(found, out)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a study of face quality for raters, or analyses their answers.

    qnetjax study faces --cropped --design=pairs --out=study
    qnetjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("paths", metavar="PATH", nargs="*", help="an image, or a folder with its subfolders")
    parser.add_argument(
        "--design", choices=("pairs", "levels"), help="the better of two faces, or five levels"
    )
    parser.add_argument("--count", type=int, help="the most questions (default: 100)")
    add_models(parser)
    cli.add_ratings(parser)
    cli.add_resume(parser)
    return cli.finish_study(qnetjax, parser, parser.parse_intermixed_args(arguments), ("paths", "design"))
