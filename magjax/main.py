"""The `magjax` program. With no command it trains."""

import sys
from collections.abc import Sequence

import magjax
from forensics_core.cli import Parser, run_program
from forensics_core.reproducing import run_reproduce
from magjax import commands


def reproduce_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Trains and scores every method of one of the paper's tables.

    magjax reproduce splices --out=splices --data casia2=CASIA2 columbia=COLUMBIA
    magjax reproduce translation --out=trial --scale=smoke
    """
    return run_reproduce(magjax, ("splices", "retoucher", "translation"), parser, arguments)


_COMMANDS = {
    "detect": commands.detect_command,
    "evaluate": commands.evaluate_command,
    "export": commands.export_command,
    "kid": commands.kid_command,
    "prepare": commands.prepare_command,
    "reproduce": reproduce_command,
    "retouch": commands.retouch_command,
    "study": commands.study_command,
    "translate": commands.translate_command,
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
