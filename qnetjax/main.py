"""The `qnetjax` command. Each subcommand parses its flags and makes one public call."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.program import run_program
from input_pipeline.errors import UsageError

_EXAMPLES = """
  qnetjax detect clip.mp4 --out=out
  qnetjax --config=qnet_demo
  qnetjax --config=qnet --config.data.source=generated_faces"""
_MODEL = "a workdir, an exported folder, or shipped"
_GENERATED = "generated_faces"


def _score(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores how convincing each synthetic face is.

    qnetjax score faces --out=out --cropped
    """
    _add_faces(parser)
    flags = parser.parse_intermixed_args(arguments)
    results = qnetjax.score(**vars(flags))
    faces, faceless = sum(len(r["faces"]) for r in results), sum(bool(r["note"]) for r in results)
    print(f"Faces scored: {faces}. Images with no face: {faceless}.")
    return cli.finish(flags.out, (result["error"] for result in results))


def _filter(parser: Parser, arguments: Sequence[str]) -> int:
    """Lists or copies the images whose faces reach a quality.

    qnetjax filter faces --out=out --cropped --threshold=0.5 --copy
    """
    _add_faces(parser)
    parser.add_argument("--threshold", type=float, help="the lowest quality kept (default: the model's, 0.6)")
    parser.add_argument("--copy", action="store_true", help="copy them to the folder kept in --out")
    flags = parser.parse_intermixed_args(arguments)
    results = qnetjax.filter_faces(**vars(flags))
    kept, faceless = sum(r["kept"] for r in results), sum(bool(r["note"]) for r in results)
    print(
        f"Kept {kept} of {len(results)}, listed in {Path(flags.out, 'kept.txt')}. With no face: {faceless}."
    )
    return cli.finish(flags.out, (result["error"] for result in results))


def _detect(parser: Parser, arguments: Sequence[str]) -> int:
    """Says whether a face in a video or photo is swapped, whose, and when.

    qnetjax detect clip.mp4 --out=out --draw
    """
    _add_faces(parser, "a video or an image")
    parser.add_argument("--draw", action="store_true", help="also write copies with boxes drawn in")
    flags = parser.parse_intermixed_args(arguments)
    from forensics_core.ranking import THRESHOLD

    results = qnetjax.detect(**vars(flags))
    scores = [result["score"] for result in results if result["score"] is not None]
    flagged, faceless = sum(score > THRESHOLD for score in scores), sum(bool(r["note"]) for r in results)
    print(f"{flagged} of {len(scores)} flagged; {faceless} with no face to judge. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results))


def _evaluate(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures video detectors against labels, or a Q-Net against training progress.

    qnetjax evaluate --dataset=ffiw --data=FFIW10K-v1-release --out=out --model=runs/ffiw
    qnetjax evaluate --data=generated_faces --out=out
    """
    _add_data(parser, "a download; a folder with real/ and fake/; or, for a Q-Net, generated faces")
    parser.add_argument(
        "--split", help="train, validation, test or all (default: validation; for folders, all)"
    )
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", _MODEL)
    cli.add_repeated(parser, "--scores", "scores", "CSV", "another tool's videos, in columns path and score")
    parser.add_argument("--cropped", action="store_true", help="each file shows one cropped face")
    flags = parser.parse_args(arguments)
    from forensics_core.outputs import as_text

    if _is_videos(parser, flags) or flags.scores:
        from qnetjax.video.evaluation import TITLES

        metrics = qnetjax.evaluate_videos(**vars(flags))
        print(as_text("method", metrics, TITLES))
    else:
        from qnetjax.quality.metrics import TITLES

        metrics = qnetjax.evaluate_quality(flags.out, flags.data, flags.models, split=flags.split or "all")
        for name, figures in metrics.items():
            print(as_text(name, {**figures["generators"], "(mean)": figures}, TITLES), end="\n\n")
    return cli.finish(flags.out, (figures["skipped"] for figures in metrics.values()))


def _prepare(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a data set into TFDS records.

    qnetjax prepare --dataset=faceforensics --data=FaceForensics
    """
    _add_data(parser, "the data set as downloaded")
    flags = parser.parse_args(arguments)
    if not _is_videos(parser, flags):
        prepared = qnetjax.prepare_faces(flags.data, flags.data_dir)
        return cli.finish_preparing(
            prepared, {s: f"{len(n)} faces" for s, n in prepared.names_by_split.items()}
        )
    if not flags.dataset:
        raise UsageError(
            "Folders of real/ and fake/ need no preparing: their tracks are cached on first use."
        )
    prepared = qnetjax.prepare_videos(flags.dataset, flags.data, flags.data_dir, face_model=flags.face_model)
    return cli.finish_preparing(
        prepared, {s: f"{n[0]} fake, {n[1]} real" for s, n in prepared.counts.items()}
    )


def _study(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a study of face quality for raters, or analyses their answers.

    qnetjax study faces --cropped --design=pairs --out=study
    qnetjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("paths", metavar="PATH", nargs="*", help="an image, or a folder with its subfolders")
    parser.add_argument(
        "--design", choices=("pairs", "levels"), help="the better of two faces, or five levels"
    )
    parser.add_argument("--count", type=int, help="the most questions (default: 100)")
    _add_models(parser)
    cli.add_ratings(parser)
    return cli.finish_study(qnetjax, parser, parser.parse_intermixed_args(arguments), ("paths", "design"))


def _export(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    qnetjax export --model=runs/qnet --out=my_model
    """
    cli.add_export_flags(parser)
    flags = parser.parse_args(arguments)
    qnetjax.export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    return 0


def _add_faces(parser: Parser, kind: str = "an image") -> None:
    cli.add_paths(parser, kind)
    _add_models(parser)


def _add_models(parser: Parser) -> None:
    parser.add_argument("--model", help=f"{_MODEL} (default: shipped)")
    parser.add_argument("--cropped", action="store_true", help="each file shows one cropped face")
    _add_face_model(parser)


def _add_face_model(parser: Parser) -> None:
    parser.add_argument("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")


def _add_data(parser: Parser, help: str) -> None:
    parser.add_argument("--dataset", choices=("ffiw", "faceforensics", _GENERATED))
    parser.add_argument("--data", metavar="DIR", help=help)
    cli.add_data_dir(parser)
    _add_face_model(parser)


def _is_videos(parser: Parser, flags: Namespace) -> bool:
    """With no --dataset, a folder is one of generated faces unless it has real/ or fake/."""
    if flags.dataset in (None, _GENERATED) and not flags.data:
        parser.error("give --data")
    if flags.dataset:
        return flags.dataset != _GENERATED
    return any(Path(flags.data, kind).is_dir() for kind in ("real", "fake"))


def main(arguments: Sequence[str] | None = None) -> int:
    return run_program(
        qnetjax, (_detect, _score, _filter, _evaluate, _prepare, _study, _export), arguments, _EXAMPLES
    )


if __name__ == "__main__":
    sys.exit(main())
