"""`magjax prepare`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from magjax.commands._flags import add_dataset

if TYPE_CHECKING:
    from input_pipeline.builders.own import Function
    from input_pipeline.builders.store import Prepared


def prepare(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    *,
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    copy_moves: bool = False,
) -> "Prepared":
    """Builds a data set's records in `data_dir`, unless those of this very download are there.

    `source` is the download's folder or a folder above it. With None, the set must be prepared already.
    The lists name FantasticReality's Rough and Realistic images. `copy_moves` keeps CASIA's, and changes
    nothing for other sets. Raises `UsageError`.
    """
    from input_pipeline import builders

    return builders.prepare(
        name, source, data_dir, train_list=train_list, test_list=test_list, copy_moves=copy_moves
    )


def register_dataset(name: str) -> "Callable[[Function], Function]":
    """Makes a function the data set `name`. Given the download's folder, it yields a dict for each image.

    The keys are `image`, `mask` (white is spliced), `label` (1 for spliced; left out, whether there is a
    mask), `split` (train, validation or test) and `group` (images that a split must not part). Only the
    first is needed. Paths start at the folder. With no splits and no groups, every image is in `test`.
    """
    from input_pipeline.builders import own

    return own.register_splices(name)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a downloaded data set into TFDS records.

    magjax prepare --dataset=casia2 --data=CASIA2 --data_dir=gs://BUCKET/tfds
    """
    add_dataset(parser, required=True)
    parser.add_argument("--copy_moves", action="store_true", help="count CASIA's copy-moves as spliced")
    flags = parser.parse_args(arguments)
    lists = {"train_list": flags.train_list, "test_list": flags.test_list}
    prepared = prepare(flags.dataset, flags.data, flags.data_dir, copy_moves=flags.copy_moves, **lists)
    counts = {split: f"{n.spliced} spliced, {n.authentic} authentic" for split, n in prepared.counts.items()}
    return cli.finish_preparing(prepared, counts)
