"""`magjax prepare`, and users' own data sets of images."""

from collections.abc import Callable, Sequence

from forensics_core import cli
from input_pipeline import datasets
from magjax.commands._flags import add_dataset


def register_dataset(name: str) -> Callable[[datasets.PluginFunction], datasets.PluginFunction]:
    """Makes a function the data set `name`. Given the download's folder, it yields a dict for each image.

    The keys are `image`, `mask` (white is spliced), `label` (1 for spliced; left out, whether there is a
    mask), `split` (train, validation or test) and `group` (images that a split must not part). Only the
    first is needed. Paths start at the folder. With no splits and no groups, every image is in `test`.
    """
    return datasets.register_plugin(datasets.SPLICES, name)


def main(parser: cli.Parser, arguments: Sequence[str]) -> int:
    """Turns a downloaded data set into TFDS records.

    magjax prepare --dataset=casia2 --data=CASIA2 --data_dir=gs://BUCKET/tfds
    """
    add_dataset(parser, required=True)
    parser.add_argument("--copy_moves", action="store_true", help="count CASIA's copy-moves as spliced")
    flags = parser.parse_args(arguments)
    options = {"train_list": flags.train_list, "test_list": flags.test_list, "copy_moves": flags.copy_moves}
    prepared = datasets.prepare(flags.dataset, flags.data, flags.data_dir, **options)
    counts = {split: f"{n.spliced} spliced, {n.authentic} authentic" for split, n in prepared.counts.items()}
    return cli.finish_preparing(prepared, counts)
