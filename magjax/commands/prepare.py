"""`magjax prepare`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from forensics_core import cli
from forensics_core.cli import Parser
from input_pipeline.media.files import PathLike
from magjax.commands._flags import add_dataset

if TYPE_CHECKING:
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
    The lists name FantasticReality's Rough and Realistic images. Raises `UsageError`.
    """
    from input_pipeline import builders

    return builders.prepare(
        name, source, data_dir, train_list=train_list, test_list=test_list, copy_moves=copy_moves
    )


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a downloaded data set into TFDS records.

    magjax prepare --dataset=casia2 --data=CASIA2 --data_dir=gs://BUCKET/tfds
    """
    add_dataset(parser, required=True)
    flags = parser.parse_args(arguments)
    lists = {"train_list": flags.train_list, "test_list": flags.test_list}
    prepared = prepare(flags.dataset, flags.data, flags.data_dir, **lists)
    counts = {split: f"{n.spliced} spliced, {n.authentic} authentic" for split, n in prepared.counts.items()}
    return cli.finish_preparing(prepared, counts)
