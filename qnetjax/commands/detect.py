"""`qnetjax detect`."""

from collections.abc import Iterable, Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.training import process
from qnetjax.commands._flags import add_faces


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    draw: bool = False,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """Looks for swapped faces in videos and photos. Writes `results.json` and `report.html` to `out`.

    `draw` adds copies with boxes in `out/drawn/`. A damaged video has its `error` set, and the results of
    what could be read. Raises `UsageError`.
    """
    from forensics_core.reports.runner import run
    from qnetjax.video.detection import Detect

    return run(Detect(model, cropped, face_model, draw), paths, out, resume)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Says whether a face in a video or photo is swapped, whose, and when.

    qnetjax detect clip.mp4 --out=out --draw
    """
    add_faces(parser, "a video or an image")
    parser.add_argument("--draw", action="store_true", help="also write copies with boxes drawn in")
    flags = parser.parse_intermixed_args(arguments)
    process.warm_heap()
    from forensics_core.reports.ranking import THRESHOLD
    from input_pipeline.media.video import is_photo

    results = detect(**vars(flags))
    scores = [result["score"] for result in results if result["score"] is not None]
    flagged = sum(score > THRESHOLD for score in scores)
    faceless = sum(result["seconds"] is not None for result in results) - len(scores)
    print(f"{flagged} of {len(scores)} flagged; {faceless} with no face to judge. A score is not proof.")
    if any(is_photo(result["path"]) for result in results):
        print(
            "Of a photo only the faces were judged. For pasted parts use `magjax detect` or `magjax-check`."
        )
    return cli.finish(flags.out, (result["error"] for result in results))
