"""`qnetjax detect`."""

from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from qnetjax.commands._flags import add_faces

__getattr__ = on_first_use(__name__, {"detect": "qnetjax.video.detection"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Says whether a face in a video or photo is swapped, whose, and when.

    qnetjax detect clip.mp4 --out=out --draw
    """
    add_faces(parser, "a video or an image")
    parser.add_argument("--draw", action="store_true", help="also write copies with boxes drawn in")
    flags = parser.parse_intermixed_args(arguments)
    from forensics_core.reports.ranking import THRESHOLD

    results = qnetjax.detect(**vars(flags))
    scores = [result["score"] for result in results if result["score"] is not None]
    flagged, faceless = sum(score > THRESHOLD for score in scores), sum(bool(r["note"]) for r in results)
    print(f"{flagged} of {len(scores)} flagged; {faceless} with no face to judge. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results))
