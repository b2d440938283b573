"""`magjax kid`."""

from collections.abc import Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import refuse_repeats


def kid(
    first: PathLike, second: PathLike, out: PathLike, *, inception: PathLike | None = None
) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html` to `out`, and returns the first's content.

    `inception` is `timm/inception_v3.tv_in1k` or a file; the default is DINOv2. Raises `UsageError`.
    """
    from forensics_core.reports.out_folder import REPORT_FILES, OutFolder
    from magjax.kernel_distance import compare

    with OutFolder(out, [*REPORT_FILES, "metrics.json"]) as folder:
        return compare(first, second, inception, folder.draft)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures how alike two folders of pictures are.

    magjax kid out/translated retro --out=kid
    magjax kid out/translated retro --out=kid --inception=timm/inception_v3.tv_in1k
    """
    refuse_repeats(parser)
    parser.add_argument("first", metavar="DIR", help="such as translated photos")
    parser.add_argument("second", metavar="DIR", help="such as real retro photos")
    cli.add_out(parser)
    parser.add_argument(
        "--inception",
        metavar="FILE",
        help="timm/inception_v3.tv_in1k, or a safetensors file (default: DINOv2)",
    )
    flags = parser.parse_intermixed_args(arguments)
    from magjax.kernel_distance import headline

    found = kid(**vars(flags))
    print(f"{headline(found)}, on {found['features']}. {found['note']}")
    return cli.finish(flags.out, [found["skipped"]])
