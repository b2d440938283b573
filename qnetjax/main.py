"""The `qnetjax` program. With no command it trains."""

import sys
from collections.abc import Sequence

import qnetjax
from forensics_core.cli import run_program

_COMMANDS = {
    "detect": "qnetjax.commands.detect.main",
    "evaluate": "qnetjax.commands.evaluate.main",
    "export": "qnetjax.exporting.main",
    "filter": "qnetjax.commands.filter.main",
    "prepare": "qnetjax.commands.prepare.main",
    "score": "qnetjax.commands.score.main",
    "study": "qnetjax.commands.study.main",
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
