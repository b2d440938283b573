"""Times NOI, CFA and DCT from file to map, and optionally pyIFD's NOI and CFA on the same files.

    python -m benchmarks.classical CASIA1/Sp --pyifd-python /path/to/other/venv/bin/python

Each implementation runs in a process of its own with one thread, and they take turns on each image. Times are
process CPU time, so other work on the machine matters little.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

METHODS = ("noi", "cfa", "dct")
PYIFD = {"noi": ("pyIFD.NOI1", "GetNoiseMap"), "cfa": ("pyIFD.CFA1", "CFA1")}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


def load(implementation: str, method: str) -> Callable[[str], object]:
    """Returns a function from path to map. Imports are late, as each interpreter has only one package."""
    if implementation == "pyIFD":
        module, name = PYIFD[method]
        return getattr(importlib.import_module(module), name)
    from input_pipeline.media.images import read_photo

    function = getattr(importlib.import_module("magjax.baselines.classical"), method)
    return lambda path: function(read_photo(path).pixels)


def serve(implementation: str) -> None:
    """Answers each line "method path" on standard input with the CPU seconds that it took."""
    for line in sys.stdin:
        method, path = line.rstrip("\n").split(" ", 1)
        function = load(implementation, method)
        with redirect_stdout(sys.stderr):
            start = time.process_time()
            function(path)
            seconds = time.process_time() - start
        print(seconds, flush=True)


def ask(worker: subprocess.Popen[str], method: str, path: Path) -> float:
    assert worker.stdin and worker.stdout
    print(method, path, file=worker.stdin, flush=True)
    return float(worker.stdout.readline() or sys.exit(f"{method} failed on {path}."))


def measure(paths: list[Path], interpreters: dict[str, str]) -> dict[tuple[str, str], float]:
    """Returns the median seconds for an image, by method and implementation."""
    times = defaultdict(list)
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(
                subprocess.Popen(
                    [python, "-c", f"import classical; classical.serve({name!r})"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    cwd=Path(__file__).parent,
                    env=os.environ | ONE_THREAD,
                )
            )
            for name, python in interpreters.items()
        }
        for path in [paths[0], *paths]:  # the first round warms up
            for method in METHODS:
                for name, worker in workers.items():
                    if name != "pyIFD" or method in PYIFD:
                        times[method, name].append(ask(worker, method, path.absolute()))
    return {key: statistics.median(values[1:]) for key, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder of .jpg photos")
    parser.add_argument("--images", type=int, default=30, help="how many of them to time (default: 30)")
    parser.add_argument("--pyifd-python", type=Path, help="an interpreter that can import pyIFD")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("[!.]*.jpg"))[: args.images]
    if not paths:
        parser.error(f"{args.folder} has no .jpg photos")
    interpreters = {"magjax": sys.executable}
    if args.pyifd_python:
        if not args.pyifd_python.is_file():
            parser.error(f"{args.pyifd_python} is not a file")
        interpreters["pyIFD"] = str(args.pyifd_python.absolute())
    medians = measure(paths, interpreters)
    print(f"Median CPU time of {len(paths)} images, decoding included")
    for (method, name), seconds in medians.items():
        ratio = "" if name == "magjax" else f"  {seconds / medians[method, 'magjax']:.1f} times ours"
        print(f"{method.upper()}  {name:6} {1000 * seconds:8.1f} ms{ratio}")


if __name__ == "__main__":
    main()
