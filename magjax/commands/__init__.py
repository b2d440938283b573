"""The command lines, and here the flags that several of them share.

Slow imports stand inside functions, so that `--help` answers at once.
"""

from forensics_core import cli
from forensics_core.evaluation_flags import add_dataset_flags
from input_pipeline.datasets import SPLICES


def add_dataset(parser: cli.Parser, required: bool) -> None:
    """Adds `--dataset` and the flags that go with it. Where none is `required`, several may be given."""
    add_dataset_flags(parser, SPLICES, "the data set as downloaded", not required, required)
    parser.add_argument("--train_list", metavar="FILE", help="names FantasticReality's Rough images")
    parser.add_argument("--test_list", metavar="FILE", help="names FantasticReality's Realistic images")
