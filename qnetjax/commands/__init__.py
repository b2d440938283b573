"""The command lines, and here the flags that several of them share.

Slow imports stand inside functions, so that `--help` answers at once.
"""

from argparse import Namespace
from pathlib import Path

from forensics_core.cli import Parser
from forensics_core.evaluation_flags import add_dataset_flags
from input_pipeline.datasets import VIDEOS
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_GENERATED = "generated_faces"


def add_face_model(parser: Parser) -> None:
    """Adds `--face_model`."""
    parser.add_argument("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")


def add_data(parser: Parser, help: str, several: bool = False) -> None:
    """Adds `--dataset`, `--data` and the flags that go with them."""
    add_dataset_flags(parser, [*VIDEOS, _GENERATED], help, several)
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
