"""`magjax retouch`."""

from collections.abc import Iterable, Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser


def retouch(
    paths: PathLike | Iterable[PathLike], out: PathLike, model: PathLike, *, resume: bool = False
) -> list[dict[str, Any]]:
    """Writes `retouched/`, `attention/`, `results.json` and `report.html` to `out`, and returns the results.

    Pictures have the square size that the retoucher was trained at. Raises `UsageError`.
    """
    from forensics_core.reports.runner import run
    from magjax.retouching import Retouch

    return run(Retouch(model), paths, out, resume)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Shows what a run's retoucher has learnt.

    magjax retouch photo.jpg --out=out --model=runs/mag
    """
    cli.add_paths(parser)
    parser.add_argument("--model", required=True, help="a workdir or export that has a retoucher")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in retouch(**vars(flags))])
