"""`magjax export`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use

__getattr__ = on_first_use(__name__, {"export": "magjax.api"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    magjax export --model=runs/mag_dino --out=my_model --calibrate
    """
    cli.add_export_flags(parser)
    parser.add_argument("--calibrate", action="store_true", help="fit map and score on the held-out photos")
    flags = parser.parse_args(arguments)
    magjax.export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    return 0
