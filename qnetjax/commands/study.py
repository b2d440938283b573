"""`qnetjax study`."""

from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from qnetjax.commands._flags import add_models

__getattr__ = on_first_use(
    __name__, {"analyse_study": "qnetjax.quality.studies", "make_study": "qnetjax.quality.studies"}
)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a study of face quality for raters, or analyses their answers.

    qnetjax study faces --cropped --design=pairs --out=study
    qnetjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("paths", metavar="PATH", nargs="*", help="an image, or a folder with its subfolders")
    parser.add_argument(
        "--design", choices=("pairs", "levels"), help="the better of two faces, or five levels"
    )
    parser.add_argument("--count", type=int, help="the most questions (default: 100)")
    add_models(parser)
    cli.add_ratings(parser)
    return cli.finish_study(qnetjax, parser, parser.parse_intermixed_args(arguments), ("paths", "design"))
