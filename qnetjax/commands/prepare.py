"""`qnetjax prepare`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from qnetjax.commands._flags import add_data, is_videos, refuse_videos

if TYPE_CHECKING:
    from input_pipeline.builders.own import Function
    from input_pipeline.builders.store import Prepared


def prepare_faces(source: PathLike, data_dir: PathLike | None = None) -> "Prepared":
    """Builds the records of a tree of generated faces, unless `data_dir` has them. Raises `UsageError`."""
    from input_pipeline.datasets import generated_faces

    return generated_faces.prepare_faces(source, data_dir)


def prepare_videos(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    *,
    face_model: PathLike | None = None,
) -> "Prepared":
    """Finds the face tracks of a data set of videos, unless `data_dir` has those of this download.

    With no `source`, the set must be prepared already. Raises `UsageError`.
    """
    from input_pipeline.builders import videos

    return videos.prepare_videos(name, source, data_dir, face_model)


def register_dataset(name: str) -> "Callable[[Function], Function]":
    """Makes a function the data set `name`. Given the download's folder, it yields a dict for each video.

    The keys are `video`, `label` (1 for fake), and if known `mask` (a video that is white on swapped faces),
    `split` (train, validation or test) and `group` (videos that a split must not part). Paths start at the
    folder. With no splits, the groups are dealt out 80/10/10.
    """
    from input_pipeline.builders import own

    return own.register_videos(name)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a data set into TFDS records.

    qnetjax prepare --dataset=faceforensics --data=FaceForensics
    """
    add_data(parser, "the data set as downloaded")
    flags = parser.parse_args(arguments)
    if not is_videos(parser, flags):
        refuse_videos(parser, flags.data)
        prepared = prepare_faces(flags.data, flags.data_dir)
        return cli.finish_preparing(
            prepared, {s: f"{len(n)} faces" for s, n in prepared.names_by_split.items()}
        )
    if not flags.dataset:
        raise UsageError(
            "Folders of real/ and fake/ need no preparing: their tracks are cached on first use."
        )
    prepared = prepare_videos(flags.dataset, flags.data, flags.data_dir, face_model=flags.face_model)
    return cli.finish_preparing(
        prepared, {s: f"{n[0]} fake, {n[1]} real" for s, n in prepared.counts.items()}
    )
