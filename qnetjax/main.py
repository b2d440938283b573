"""The `qnetjax` command. Each subcommand parses its flags and makes one public call."""

import sys
from collections.abc import Sequence
from pathlib import Path

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser

_MODEL = "a workdir, an exported folder, or shipped"
_TREE = "faces as <generator>/<iteration>/<sample>.jpg"


def _score(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores how convincing each synthetic face is."""
    _add_faces(parser)
    flags = parser.parse_intermixed_args(arguments)
    results = qnetjax.score(**vars(flags))
    faces, faceless = sum(len(r["faces"]) for r in results), sum(bool(r["note"]) for r in results)
    print(f"Faces scored: {faces}. Images with no face: {faceless}.")
    return cli.finish(flags.out, (result["error"] for result in results))


def _filter(parser: Parser, arguments: Sequence[str]) -> int:
    """Lists or copies the images whose faces reach a quality."""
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


def _evaluate(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures how well a Q-Net orders faces by training progress."""
    parser.add_argument("--data", metavar="DIR", required=True, help=_TREE)
    parser.add_argument("--split", default="all", help="all (default), train or validation")
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", _MODEL)
    flags = parser.parse_args(arguments)
    from forensics_core.outputs import as_text
    from qnetjax.quality.metrics import TITLES

    metrics = qnetjax.evaluate(**vars(flags))
    for name, figures in metrics.items():
        print(as_text(name, {**figures["generators"], "(mean)": figures}, TITLES), end="\n\n")
    return cli.finish(flags.out, (figures["skipped"] for figures in metrics.values()))


def _prepare(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a data set into TFDS records."""
    parser.add_argument("--data", metavar="DIR", required=True, help=_TREE)
    cli.add_data_dir(parser)
    flags = parser.parse_args(arguments)
    prepared = qnetjax.prepare_faces(flags.data, flags.data_dir)
    counts = {split: f"{len(names)} faces" for split, names in prepared.names_by_split.items()}
    return cli.finish_preparing(prepared, counts)


def _export(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON."""
    cli.add_export_flags(parser)
    flags = parser.parse_args(arguments)
    qnetjax.export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    return 0


def _add_faces(parser: Parser) -> None:
    cli.add_paths(parser)
    parser.add_argument("--model", help=f"{_MODEL} (default: shipped)")
    parser.add_argument("--cropped", action="store_true", help="each image is one face already")
    parser.add_argument(
        "--face_model", metavar="FILE", help="YuNet's file, or cascade (default: from the hub)"
    )


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run_program(qnetjax, (_score, _filter, _evaluate, _prepare, _export), arguments)


if __name__ == "__main__":
    sys.exit(main())
