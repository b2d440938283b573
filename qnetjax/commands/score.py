"""`qnetjax score`."""

from collections.abc import Iterable, Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from qnetjax.commands._flags import add_faces


def score(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """Scores every face, writes `results.json` and `report.html` to `out`, and returns the results.

    `cropped` says that each image is one face. A file that cannot be read has its `error` set. Raises
    `UsageError`.
    """
    from forensics_core.reports.runner import run
    from qnetjax.quality.scoring import Score

    return run(Score(model, cropped, face_model), paths, out, resume)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores how convincing each synthetic face is.

    qnetjax score faces --out=out --cropped
    """
    add_faces(parser)
    flags = parser.parse_intermixed_args(arguments)
    results = score(**vars(flags))
    faces = sum(len(r["faces"]) for r in results)
    faceless = sum(not (r["faces"] or r["error"]) for r in results)
    print(f"Faces scored: {faces}. Images with no face: {faceless}.")
    return cli.finish(flags.out, (result["error"] for result in results))
