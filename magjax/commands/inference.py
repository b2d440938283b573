"""`magjax detect`, `retouch` and `translate`: each command's flags beside its public function.

Slow imports stand inside functions, so that `--help` answers at once.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli, process
from forensics_core.cli import Parser

_SIZES = range(32, 1025)


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | Callable[..., Any] | None = None,
    *,
    second_opinions: bool = False,
    resume: bool = False,
    with_originals: bool = False,
) -> list[dict[str, Any]]:
    """Writes `maps/`, `results.json` and `report.html` to `out`, and returns the results.

    A file that fails has its `error` set. `second_opinions` adds NOI, CFA and DCT to the report. `resume`
    does only what an earlier run into `out` left undone. `with_originals` puts the files' private metadata
    and full paths in the report. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from magjax.checks import DetectSplices

    return run(DetectSplices(model, second_opinions), paths, out, resume, with_originals)


def detect_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Marks regions of photos that look pasted in.

    magjax detect photo.jpg --out=out
    magjax detect photos --out=out --second_opinions
    """
    cli.add_paths(parser)
    cli.add_with_originals(parser)
    models = "a workdir, an exported folder, or shipped, clones, noi, cfa or dct"
    parser.add_argument("--model", help=f"{models} (default: shipped)")
    parser.add_argument("--second_opinions", action="store_true", help="add NOI, CFA and DCT to the report")
    flags = parser.parse_intermixed_args(arguments)
    process.warm_heap()
    from forensics_core.metrics import THRESHOLD

    results = detect(**vars(flags))
    scores = [result["score"] for result in results if not result["error"]]
    print(f"{sum(score > THRESHOLD for score in scores)} of {len(scores)} flagged. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results))


def retouch(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike,
    *,
    resume: bool = False,
    with_originals: bool = False,
) -> list[dict[str, Any]]:
    """Writes `retouched/`, `attention/`, `results.json` and `report.html` to `out`, and returns the results.

    Pictures have the square size that the retoucher was trained at. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from magjax.image_to_image import Retouch

    return run(Retouch(model), paths, out, resume, with_originals)


def retouch_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Shows what a run's retoucher has learnt.

    magjax retouch photo.jpg --out=out --model=runs/mag
    """
    cli.add_paths(parser)
    cli.add_with_originals(parser)
    parser.add_argument("--model", required=True, help="a workdir or export that has a retoucher")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in retouch(**vars(flags))])


def translate(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike,
    *,
    size: int | None = None,
    resume: bool = False,
    with_originals: bool = False,
) -> list[dict[str, Any]]:
    """Writes `translated/`, `results.json` and `report.html` to `out`, and returns the results.

    Photos and videos keep their shape, with a short side of `size`, or that of training. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from magjax.image_to_image import Translate

    if size is not None and size not in _SIZES:
        raise UsageError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {size}.")
    return run(Translate(model, size), paths, out, resume, with_originals)


def translate_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns modern photos and videos into retro ones.

    magjax translate street.jpg clip.mp4 --out=out --model=runs/modern_to_retro
    """
    cli.add_paths(parser, "an image or a video")
    cli.add_with_originals(parser)
    parser.add_argument("--model", required=True, help="a workdir or export of modern_to_retro or cyclegan")
    parser.add_argument("--size", type=int, help="the results' short side (default: that of training)")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in translate(**vars(flags))])
