"""The `qnetjax` program. Its commands are the files of `qnetjax.commands`."""

import sys
from collections.abc import Sequence

import qnetjax
from forensics_core.cli.program import run_program

_COMMANDS = {
    "detect": "qnetjax.commands.detect.main",
    "evaluate": "qnetjax.commands.evaluate.main",
    "export": "qnetjax.commands.export.main",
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
    return run_program(qnetjax, _COMMANDS, "qnetjax.tasks.TASKS", arguments, _EXAMPLES)


if __name__ == "__main__":
    sys.exit(main())
