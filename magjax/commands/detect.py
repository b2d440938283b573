"""`magjax detect`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from magjax.commands._flags import MODEL

__getattr__ = on_first_use(__name__, {"detect": "magjax.detection.command"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Marks regions of photos that look pasted in.

    magjax detect photo.jpg --out=out
    magjax detect photos --out=out --second_opinions
    """
    cli.add_paths(parser)
    parser.add_argument("--model", help=f"{MODEL} (default: shipped)")
    parser.add_argument("--second_opinions", action="store_true", help="add NOI, CFA and DCT to the report")
    flags = parser.parse_intermixed_args(arguments)
    from forensics_core.reports.ranking import THRESHOLD

    results = magjax.detect(**vars(flags))
    scores = [result["score"] for result in results if not result["error"]]
    print(f"{sum(score > THRESHOLD for score in scores)} of {len(scores)} flagged. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results))
