"""`qnetjax prepare`."""

from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from input_pipeline.errors import UsageError
from qnetjax.commands._flags import add_data, is_videos

__getattr__ = on_first_use(
    __name__,
    {
        "prepare_faces": "input_pipeline.builders.generated_faces",
        "prepare_videos": "input_pipeline.builders.videos",
    },
)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a data set into TFDS records.

    qnetjax prepare --dataset=faceforensics --data=FaceForensics
    """
    add_data(parser, "the data set as downloaded")
    flags = parser.parse_args(arguments)
    if not is_videos(parser, flags):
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
