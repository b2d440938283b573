"""The flags that choose a data set, for `prepare` and `evaluate`."""

from typing import Any

from forensics_core import cli
from forensics_core.evaluation_flags import Once
from input_pipeline.datasets import SPLICES


def add_dataset(parser: cli.Parser, required: bool) -> None:
    """Adds `--dataset` and the flags that go with it. Where none is `required`, several may be given."""
    action: Any = Once if required else "append"
    more = "" if required else "; may be repeated"
    names = f"{', '.join(SPLICES)}, or a plug-in's{more}"
    parser.add_argument("--dataset", metavar="NAME", action=action, required=required, help=names)
    parser.add_argument("--data", metavar="DIR", action=action, help=f"the data set as downloaded{more}")
    cli.add_data_dir(parser)
    parser.add_argument("--train_list", metavar="FILE", help="names FantasticReality's Rough images")
    parser.add_argument("--test_list", metavar="FILE", help="names FantasticReality's Realistic images")
