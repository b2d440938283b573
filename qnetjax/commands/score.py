"""`qnetjax score`."""

from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from qnetjax.commands._flags import add_faces

__getattr__ = on_first_use(__name__, {"score": "qnetjax.quality.scoring"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores how convincing each synthetic face is.

    qnetjax score faces --out=out --cropped
    """
    add_faces(parser)
    flags = parser.parse_intermixed_args(arguments)
    results = qnetjax.score(**vars(flags))
    faces, faceless = sum(len(r["faces"]) for r in results), sum(bool(r["note"]) for r in results)
    print(f"Faces scored: {faces}. Images with no face: {faceless}.")
    return cli.finish(flags.out, (result["error"] for result in results))
