"""`qnetjax detect`, `score` and `filter`: each command's flags beside its public function.

Slow imports stand inside functions, so that `--help` answers at once.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli, process
from forensics_core.cli import Parser


def _add_shared_flags(parser: Parser, kind: str = "an image") -> None:
    cli.add_paths(parser, kind)
    cli.add_with_originals(parser)
    parser.add_argument("--model", help="a workdir, an exported folder, or shipped (default: shipped)")
    parser.add_argument("--cropped", action="store_true", help="each file shows one cropped face")
    parser.add_argument("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    draw: bool = False,
    resume: bool = False,
    with_originals: bool = False,
) -> list[dict[str, Any]]:
    """Looks for swapped faces in videos and photos. Writes `results.json` and `report.html` to `out`.

    `draw` adds copies with boxes in `out/drawn/`. A damaged video has its `error` set, and the results of
    what could be read. `with_originals` puts the files' private metadata and full paths in the report.
    Raises `UsageError`.
    """
    from forensics_core.runner import run
    from qnetjax.checks import DetectSwaps

    return run(DetectSwaps(model, cropped, face_model, draw), paths, out, resume, with_originals)


def detect_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Says whether a face in a video or photo is swapped, whose, and when.

    qnetjax detect clip.mp4 --out=out --draw
    """
    _add_shared_flags(parser, "a video or an image")
    parser.add_argument("--draw", action="store_true", help="also write copies with boxes drawn in")
    flags = parser.parse_intermixed_args(arguments)
    process.warm_heap()
    from forensics_core.metrics import THRESHOLD
    from input_pipeline.media.images import is_photo

    results = detect(**vars(flags))
    scores = [result["score"] for result in results if result["score"] is not None]
    flagged = sum(score > THRESHOLD for score in scores)
    faceless = sum(result["seconds"] is not None for result in results) - len(scores)
    print(f"{flagged} of {len(scores)} flagged; {faceless} with no face to judge. A score is not proof.")
    if any(is_photo(result["path"]) for result in results):
        print("Of a photo only faces were judged. For pasted parts use `magjax detect` or `magjax-check`.")
    return cli.finish(flags.out, (result["error"] for result in results))


def score(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    resume: bool = False,
    with_originals: bool = False,
) -> list[dict[str, Any]]:
    """Scores every face, writes `results.json` and `report.html` to `out`, and returns the results.

    `cropped` says that each image is one face. A file that cannot be read has its `error` set. Raises
    `UsageError`.
    """
    from forensics_core.runner import run
    from qnetjax.scoring import Score

    return run(Score(model, cropped, face_model), paths, out, resume, with_originals)


def score_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores how convincing each synthetic face is.

    qnetjax score faces --out=out --cropped
    """
    _add_shared_flags(parser)
    flags = parser.parse_intermixed_args(arguments)
    results = score(**vars(flags))
    faces = sum(len(result["faces"]) for result in results)
    print(f"Faces scored: {faces}. Images with no face: {_count_faceless(results)}.")
    return cli.finish(flags.out, (result["error"] for result in results))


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
    with_originals: bool = False,
) -> list[dict[str, Any]]:
    """Does what `score` does, and marks an image as `kept` if it has a face and none is under `threshold`.

    `small` faces beside a larger one do not count. The threshold defaults to the model's. `out/kept.txt`
    lists the images, and `copy` copies them to `out/kept/`. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from qnetjax.scoring import Filter

    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold}.")
    return run(Filter(model, cropped, face_model, threshold, copy), paths, out, resume, with_originals)


def filter_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Lists or copies the images whose faces reach a quality.

    qnetjax filter faces --out=out --cropped --threshold=0.5 --copy
    """
    _add_shared_flags(parser)
    parser.add_argument("--threshold", type=float, help="the lowest quality kept (default: the model's, 0.6)")
    parser.add_argument("--copy", action="store_true", help="copy them to the folder kept in --out")
    flags = parser.parse_intermixed_args(arguments)
    results = filter_faces(**vars(flags))
    kept, listing = sum(result["kept"] for result in results), Path(flags.out, "kept.txt")
    print(f"Kept {kept} of {len(results)}, listed in {listing}. With no face: {_count_faceless(results)}.")
    return cli.finish(flags.out, (result["error"] for result in results))


def _count_faceless(results: Iterable[dict[str, Any]]) -> int:
    return sum(not (result["faces"] or result["error"]) for result in results)
