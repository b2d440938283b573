"""`magjax translate`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use

__getattr__ = on_first_use(__name__, {"translate": "magjax.translation.command"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns modern photos and videos into retro ones.

    magjax translate street.jpg clip.mp4 --out=out --model=runs/modern_to_retro
    """
    cli.add_paths(parser, "an image or a video")
    parser.add_argument("--model", required=True, help="a workdir or export of modern_to_retro or cyclegan")
    parser.add_argument("--size", type=int, help="the results' short side (default: that of training)")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in magjax.translate(**vars(flags))])
