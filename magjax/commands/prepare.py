"""`magjax prepare`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from magjax.commands._flags import add_dataset

__getattr__ = on_first_use(__name__, {"prepare": "input_pipeline.builders"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a downloaded data set into TFDS records.

    magjax prepare --dataset=casia2 --data=CASIA2 --data_dir=gs://BUCKET/tfds
    """
    add_dataset(parser, required=True)
    flags = parser.parse_args(arguments)
    lists = {"train_list": flags.train_list, "test_list": flags.test_list}
    prepared = magjax.prepare(flags.dataset, flags.data, flags.data_dir, **lists)
    counts = {split: f"{n.spliced} spliced, {n.authentic} authentic" for split, n in prepared.counts.items()}
    return cli.finish_preparing(prepared, counts)
