"""`magjax retouch`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use

__getattr__ = on_first_use(__name__, {"retouch": "magjax.retouching"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Shows what a run's retoucher has learnt.

    magjax retouch photo.jpg --out=out --model=runs/mag
    """
    cli.add_paths(parser)
    parser.add_argument("--model", required=True, help="a workdir or export that has a retoucher")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in magjax.retouch(**vars(flags))])
