"""`magjax detect`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.training import process
from magjax.commands._flags import MODEL


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | Callable[..., Any] | None = None,
    *,
    second_opinions: bool = False,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """Writes `maps/`, `results.json` and `report.html` to `out`, and returns the results.

    A file that fails has its `error` set. `second_opinions` adds NOI, CFA and DCT to the report. `resume`
    does only what an earlier run into `out` left undone. Raises `UsageError`.
    """
    from forensics_core.reports.runner import run
    from magjax.detection.command import Detect

    return run(Detect(model, second_opinions), paths, out, resume)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Marks regions of photos that look pasted in.

    magjax detect photo.jpg --out=out
    magjax detect photos --out=out --second_opinions
    """
    cli.add_paths(parser)
    parser.add_argument("--model", help=f"{MODEL} (default: shipped)")
    parser.add_argument("--second_opinions", action="store_true", help="add NOI, CFA and DCT to the report")
    flags = parser.parse_intermixed_args(arguments)
    process.warm_heap()
    from forensics_core.reports.ranking import THRESHOLD

    results = detect(**vars(flags))
    scores = [result["score"] for result in results if not result["error"]]
    print(f"{sum(score > THRESHOLD for score in scores)} of {len(scores)} flagged. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results))
