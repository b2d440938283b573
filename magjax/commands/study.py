"""`magjax study`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use

__getattr__ = on_first_use(__name__, {"analyse_study": "magjax.studies", "make_study": "magjax.studies"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a real-or-fake study for raters, or analyses their answers.

    magjax study --real=retro --fake=out/translated --out=study
    magjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("--real", metavar="DIR", help="real photos")
    cli.add_repeated(parser, "--fake", "fake", "DIR", "one method's pictures")
    parser.add_argument("--count", type=int, help="the most pictures from each folder (default: 50)")
    cli.add_ratings(parser)
    return cli.finish_study(magjax, parser, parser.parse_args(arguments), ("real", "fake"))
