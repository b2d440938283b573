"""`magjax translate`."""

from collections.abc import Iterable, Sequence
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser

_SIZES = range(32, 1025)


def translate(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike,
    *,
    size: int | None = None,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """Writes `translated/`, `results.json` and `report.html` to `out`, and returns the results.

    Photos and videos keep their shape, with a short side of `size`, or that of training. Raises `UsageError`.
    """
    from forensics_core.reports.runner import run
    from magjax.translation.command import Translate

    if size is not None and size not in _SIZES:
        raise UsageError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {size}.")
    return run(Translate(model, size), paths, out, resume)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns modern photos and videos into retro ones.

    magjax translate street.jpg clip.mp4 --out=out --model=runs/modern_to_retro
    """
    cli.add_paths(parser, "an image or a video")
    parser.add_argument("--model", required=True, help="a workdir or export of modern_to_retro or cyclegan")
    parser.add_argument("--size", type=int, help="the results' short side (default: that of training)")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in translate(**vars(flags))])
