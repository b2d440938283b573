"""`qnetjax filter`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from qnetjax.commands._flags import add_faces


def filter_faces(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    threshold: float | None = None,
    copy: bool = False,
    cropped: bool = False,
    face_model: PathLike | None = None,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """As `score`, and an image is `kept` if it has a face and none scores under `threshold`.

    `small` faces beside a larger one do not count. The threshold defaults to the model's. `out/kept.txt`
    lists the images, and `copy` copies them to `out/kept/`. Raises `UsageError`.
    """
    from forensics_core.reports.runner import run
    from qnetjax.quality.scoring import Filter

    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold}.")
    return run(Filter(model, cropped, face_model, threshold, copy), paths, out, resume)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Lists or copies the images whose faces reach a quality.

    qnetjax filter faces --out=out --cropped --threshold=0.5 --copy
    """
    add_faces(parser)
    parser.add_argument("--threshold", type=float, help="the lowest quality kept (default: the model's, 0.6)")
    parser.add_argument("--copy", action="store_true", help="copy them to the folder kept in --out")
    flags = parser.parse_intermixed_args(arguments)
    results = filter_faces(**vars(flags))
    kept, faceless = sum(r["kept"] for r in results), sum(not (r["faces"] or r["error"]) for r in results)
    print(
        f"Kept {kept} of {len(results)}, listed in {Path(flags.out, 'kept.txt')}. With no face: {faceless}."
    )
    return cli.finish(flags.out, (result["error"] for result in results))
