"""Flags that several commands share."""

from forensics_core import cli
from forensics_core.cli import Parser
from input_pipeline.catalogue import SPLICES

MODEL = "a workdir, an exported folder, or shipped, noi, cfa or dct"


def add_dataset(parser: Parser, required: bool) -> None:
    parser.add_argument("--dataset", metavar="NAME", required=required, help=", ".join(SPLICES))
    parser.add_argument("--data", metavar="DIR", help="the data set as downloaded")
    cli.add_data_dir(parser)
    parser.add_argument("--train_list", metavar="FILE", help="names FantasticReality's Rough images")
    parser.add_argument("--test_list", metavar="FILE", help="names FantasticReality's Realistic images")
