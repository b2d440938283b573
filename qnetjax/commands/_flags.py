"""The flags that choose data and a face finder, which several commands share."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import Once
from input_pipeline.datasets import VIDEOS
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_GENERATED = "generated_faces"


def add_face_model(parser: Parser) -> None:
    """Adds `--face_model`."""
    parser.add_argument("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")


def add_data(parser: Parser, help: str, several: bool = False) -> None:
    """Adds `--dataset`, `--data` and the flags that go with them."""
    action: Any = "append" if several else Once
    more = "; may be repeated" if several else ""
    names = f"{', '.join([*VIDEOS, _GENERATED])}, or a plug-in's"
    parser.add_argument("--dataset", metavar="NAME", action=action, help=names + more)
    parser.add_argument("--data", metavar="DIR", action=action, help=help + more)
    cli.add_data_dir(parser)
    add_face_model(parser)


def is_videos(parser: Parser, flags: Namespace) -> bool:
    """Says whether the flags name videos. With no --dataset, a folder of videos has real/ or fake/."""
    if flags.dataset in (None, _GENERATED) and not flags.data:
        parser.error("give --data")
    if flags.dataset:
        return flags.dataset != _GENERATED
    return any(Path(flags.data, kind).is_dir() for kind in ("real", "fake"))


def refuse_videos(parser: Parser, folder: str) -> None:
    """Refuses a folder that was taken for generated faces only because its videos lack real/ and fake/."""

    def holds(suffixes: frozenset[str]) -> bool:
        return any(path.suffix.lower() in suffixes for path in Path(folder).rglob("*"))

    if not holds(IMAGE_SUFFIXES) and holds(VIDEO_SUFFIXES):
        parser.error(f"the videos in {folder} need the folders real/ and fake/, or a --dataset")
