"""The `magjax` program. With no command it trains."""

import sys
from collections.abc import Sequence

import magjax
from forensics_core.cli import run_program

_COMMANDS = {
    "detect": "magjax.commands.inference.detect_command",
    "evaluate": "magjax.commands.evaluation.evaluate_command",
    "export": "magjax.exporting.main",
    "kid": "magjax.commands.evaluation.kid_command",
    "prepare": "magjax.commands.prepare.main",
    "retouch": "magjax.commands.inference.retouch_command",
    "study": "magjax.commands.evaluation.study_command",
    "translate": "magjax.commands.inference.translate_command",
}
_EXAMPLES = """
  magjax detect photo.jpg --out=out
  magjax --config=mag_demo
  magjax --config=mag_small --config.data.photos=my_photos --workdir=runs/mine"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the program, and returns its exit status."""
    return run_program(magjax, _COMMANDS, "magjax.training.TASKS", arguments, _EXAMPLES)


if __name__ == "__main__":
    sys.exit(main())
