"""The `qnetjax` program. Its commands are the files of `qnetjax.commands`."""

import sys
from collections.abc import Sequence

import qnetjax
from forensics_core.cli.program import run_program

_EXAMPLES = """
  qnetjax detect clip.mp4 --out=out
  qnetjax --config=qnet_demo
  qnetjax --config=qnet --config.data.source=generated_faces"""


def main(arguments: Sequence[str] | None = None) -> int:
    return run_program(qnetjax, arguments, _EXAMPLES)


if __name__ == "__main__":
    sys.exit(main())
