"""The `qnetjax` program. With no command it trains."""

import sys
from collections.abc import Sequence

import qnetjax
from forensics_core.cli import Parser, run_program
from forensics_core.reproducing import run_reproduce
from qnetjax import commands


def reproduce_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Trains and scores every method of one of the paper's tables.

    qnetjax reproduce videos --out=videos --data ffiw=FFIW10K-v1-release
    qnetjax reproduce quality --out=trial --scale=smoke
    """
    return run_reproduce(qnetjax, ("videos", "aggregation", "quality"), parser, arguments)


_COMMANDS = {
    "detect": commands.detect_command,
    "evaluate": commands.evaluate_command,
    "export": commands.export_command,
    "filter": commands.filter_command,
    "prepare": commands.prepare_command,
    "reproduce": reproduce_command,
    "score": commands.score_command,
    "study": commands.study_command,
}
_EXAMPLES = """
  qnetjax detect clip.mp4 --out=out
  qnetjax --config=qnet_demo
  qnetjax --config=qnet --config.data.source=generated_faces"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the program, and returns its exit status."""
    return run_program(qnetjax, _COMMANDS, "qnetjax.tasks.TASKS", arguments, _EXAMPLES)


if __name__ == "__main__":
    sys.exit(main())
