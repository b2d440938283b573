"""The `qnetjax` program. With no command it trains."""

import sys
from collections.abc import Sequence

import qnetjax
from forensics_core.cli import run_program

_COMMANDS = {
    "detect": "qnetjax.commands.inference.detect_command",
    "evaluate": "qnetjax.commands.evaluation.evaluate_command",
    "export": "qnetjax.exporting.main",
    "filter": "qnetjax.commands.inference.filter_command",
    "prepare": "qnetjax.commands.prepare.main",
    "score": "qnetjax.commands.inference.score_command",
    "study": "qnetjax.commands.evaluation.study_command",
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
