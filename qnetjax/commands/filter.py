"""`qnetjax filter`."""

from collections.abc import Sequence
from pathlib import Path

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from qnetjax.commands._flags import add_faces

__getattr__ = on_first_use(__name__, {"filter_faces": "qnetjax.quality.scoring"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Lists or copies the images whose faces reach a quality.

    qnetjax filter faces --out=out --cropped --threshold=0.5 --copy
    """
    add_faces(parser)
    parser.add_argument("--threshold", type=float, help="the lowest quality kept (default: the model's, 0.6)")
    parser.add_argument("--copy", action="store_true", help="copy them to the folder kept in --out")
    flags = parser.parse_intermixed_args(arguments)
    results = qnetjax.filter_faces(**vars(flags))
    kept, faceless = sum(r["kept"] for r in results), sum(bool(r["note"]) for r in results)
    print(
        f"Kept {kept} of {len(results)}, listed in {Path(flags.out, 'kept.txt')}. With no face: {faceless}."
    )
    return cli.finish(flags.out, (result["error"] for result in results))
