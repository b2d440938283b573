"""Tiles FaceForensics++ into videos of several people, and compares the nine methods and the aggregations.

python -m benchmarks.table2 FACEFORENSICS OUT

It writes OUT/methods.md and OUT/ablation.md. The same command goes on where it was stopped.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.table2 import ablation, methods, tiled
from forensics_base.errors import RunStopped, UsageError
from forensics_core import process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=200, help="of each method (default: 200)")
    parser.add_argument(
        "--encoder", default="shipped_self_blends", help="the ablation's; it must not know these clips"
    )
    rows = ["ablation", *methods.SMALL]
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    flags = parser.parse_args()
    process.keep_freed_memory()
    tiled.build(flags.source, flags.out)
    if "ablation" in flags.only:
        _show(flags.out / "ablation.md", ablation.table(flags.out, flags.encoder))
    if names := [name for name in methods.SMALL if name in flags.only]:
        _show(flags.out / "methods.md", methods.table(flags.out, flags.steps, names))


def _show(path: Path, table: str) -> None:
    path.write_text(table)
    print(table, flush=True)


if __name__ == "__main__":
    try:
        main()
    except (UsageError, RunStopped) as error:
        sys.exit(str(error))
