"""`magjax kid`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use

__getattr__ = on_first_use(__name__, {"kid": "magjax.translation.kid"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures how alike two folders of pictures are.

    magjax kid out/translated retro --out=kid
    """
    parser.add_argument("first", metavar="DIR", help="such as translated photos")
    parser.add_argument("second", metavar="DIR", help="such as real retro photos")
    cli.add_out(parser)
    parser.add_argument("--inception", metavar="FILE", help="Inception-v3 as safetensors (default: DINOv2)")
    flags = parser.parse_intermixed_args(arguments)
    found = magjax.kid(**vars(flags))
    print(
        f"KID×100 {100 * found['kid']:.2f} ± {100 * found['std']:.2f}, on {found['features']}.",
        found["note"] or "",
    )
    return cli.finish(flags.out, [found["skipped"]])
