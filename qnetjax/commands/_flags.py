"""Flags that several commands share."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import Once
from input_pipeline.datasets import VIDEOS
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

MODEL = "a workdir, an exported folder, or shipped"
GENERATED = "generated_faces"


def add_faces(parser: Parser, kind: str = "an image") -> None:
    cli.add_paths(parser, kind)
    add_models(parser)


def add_models(parser: Parser) -> None:
    parser.add_argument("--model", help=f"{MODEL} (default: shipped)")
    parser.add_argument("--cropped", action="store_true", help="each file shows one cropped face")
    add_face_model(parser)


def add_face_model(parser: Parser) -> None:
    parser.add_argument("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")


def add_data(parser: Parser, help: str, several: bool = False) -> None:
    action: Any
    action, more = ("append", "; may be repeated") if several else (Once, "")
    names = f"{', '.join([*VIDEOS, GENERATED])}, or a plug-in's"
    parser.add_argument("--dataset", metavar="NAME", action=action, help=names + more)
    parser.add_argument("--data", metavar="DIR", action=action, help=help + more)
    cli.add_data_dir(parser)
    add_face_model(parser)


def is_videos(parser: Parser, flags: Namespace) -> bool:
    """With no --dataset, a folder is one of generated faces unless it has real/ or fake/."""
    if flags.dataset in (None, GENERATED) and not flags.data:
        parser.error("give --data")
    if flags.dataset:
        return flags.dataset != GENERATED
    return any(Path(flags.data, kind).is_dir() for kind in ("real", "fake"))


def refuse_videos(parser: Parser, folder: str) -> None:
    """Where generated faces are expected, only because the videos lack their folders or their set's name."""

    def holds(suffixes: frozenset[str]) -> bool:
        return any(path.suffix.lower() in suffixes for path in Path(folder).rglob("*"))

    if not holds(IMAGE_SUFFIXES) and holds(VIDEO_SUFFIXES):
        parser.error(f"the videos in {folder} need the folders real/ and fake/, or a --dataset")
