"""`qnetjax prepare`, and users' own data sets of videos."""

from collections.abc import Callable, Sequence

from forensics_base.errors import UsageError
from forensics_core import cli
from input_pipeline import datasets
from qnetjax.commands._flags import add_data, is_videos, refuse_videos


def register_dataset(name: str) -> Callable[[datasets.PluginFunction], datasets.PluginFunction]:
    """Makes a function the data set `name`. Given the download's folder, it yields a dict for each video.

    The keys are `video`, `label` (1 for fake), and if known `mask` (a video that is white on swapped faces),
    `split` (train, validation or test) and `group` (videos that a split must not part). Paths start at the
    folder. With no splits, the groups are dealt out 80/10/10.
    """
    return datasets.register_plugin(datasets.VIDEOS, name)


def main(parser: cli.Parser, arguments: Sequence[str]) -> int:
    """Turns a data set into TFDS records.

    qnetjax prepare --dataset=faceforensics --data=FaceForensics
    """
    add_data(parser, "the data set as downloaded")
    flags = parser.parse_args(arguments)
    if not is_videos(parser, flags):
        refuse_videos(parser, flags.data)
        prepared = datasets.prepare_faces(flags.data, flags.data_dir)
        counts = {split: f"{len(names)} faces" for split, names in prepared.names_by_split.items()}
    elif flags.dataset:
        prepared = datasets.prepare_videos(flags.dataset, flags.data, flags.data_dir, flags.face_model)
        counts = {split: f"{fake} fake, {real} real" for split, (fake, real) in prepared.counts.items()}
    else:
        raise UsageError(
            "Folders of real/ and fake/ need no preparing: their tracks are cached on first use."
        )
    return cli.finish_preparing(prepared, counts)
