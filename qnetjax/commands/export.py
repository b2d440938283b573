"""`qnetjax export`."""

from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use

__getattr__ = on_first_use(__name__, {"export": "qnetjax.api"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    qnetjax export --model=runs/qnet --out=my_model
    """
    cli.add_export_flags(parser)
    flags = parser.parse_args(arguments)
    qnetjax.export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    return 0
