"""Flags that several commands share."""

from typing import Any

from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import Once
from input_pipeline.datasets import SPLICES

MODEL = "a workdir, an exported folder, or shipped, clones, noi, cfa or dct"


def add_dataset(parser: Parser, required: bool) -> None:
    """Where none is `required`, several may be given."""
    action: Any
    action, more = (Once, "") if required else ("append", "; may be repeated")
    names = f"{', '.join(SPLICES)}, or a plug-in's{more}"
    parser.add_argument("--dataset", metavar="NAME", action=action, required=required, help=names)
    parser.add_argument("--data", metavar="DIR", action=action, help=f"the data set as downloaded{more}")
    cli.add_data_dir(parser)
    parser.add_argument("--train_list", metavar="FILE", help="names FantasticReality's Rough images")
    parser.add_argument("--test_list", metavar="FILE", help="names FantasticReality's Realistic images")
