"""python -m benchmarks.inference [--against=CHECKOUT]

Times the shipped splice and face networks beside the same networks in PyTorch and ONNX Runtime, on the CPU.
Each has a process of its own, with the same allocator settings and all cores, and they take turns. With
--against it times both checkouts' `magjax-check` in turns too, on ten photos of a megapixel and on 60 seconds
of 720p with three faces. The last line is JSON.
"""

import argparse
import compileall
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import commands
from benchmarks.inference import sides

PARTS = "networks", "photos", "video"
_PEERS = "pytorch", "onnxruntime"
_TOLERANCE = 1e-4  # of the largest output


def networks(rounds: int) -> dict[str, Any]:
    """Times the networks. `speedup` compares ours with the faster of PyTorch and ONNX Runtime."""
    figures = {}
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {side: stack.enter_context(ProcessPoolExecutor(1, spawn)) for side in ("jax", *_PEERS)}
        cases = pools["jax"].submit(sides.start_jax).result()
        for peer in _PEERS:
            pools[peer].submit(sides.start_peer, peer, cases).result()

        def turn(name: str) -> dict[str, tuple[float, np.ndarray]]:
            return {side: pool.submit(sides.timed_pass, name).result() for side, pool in pools.items()}

        for name, (_, pixels) in cases.items():
            found = {side: output for side, (_, output) in turn(name).items()}
            apart = float(
                np.abs([found[p] - found["jax"] for p in _PEERS]).max() / np.abs(found["jax"]).max()
            )
            if not apart <= _TOLERANCE:
                sys.exit(f"The {name} network's outputs differ by {apart:.1e} of the largest.")
            turns = [turn(name) for _ in range(rounds)]
            seconds = {side: statistics.median(each[side][0] for each in turns) for side in pools}
            speedup = min(seconds[peer] for peer in _PEERS) / seconds["jax"]
            figures[name] = {"speedup": speedup, "seconds": seconds, "input": pixels.shape, "apart": apart}
    return figures


def beside(against: Path, name: str, rounds: int) -> dict[str, Any]:
    """Times `magjax-check` on a file or folder. `ratio` is our time over the other checkout's."""
    checkouts = {"ours": commands.ROOT, "against": against}
    for root in checkouts.values():
        for package in root.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)  # Installing does so too.

    def turn(side: str) -> tuple[float, float]:
        return commands.measured("-m", "magjax_check.main", name, f"--out={side}", root=checkouts[side])

    turns = [[turn(side) for side in checkouts] for _ in range(1 + rounds)][1:]  # The first fills the caches.
    seconds, gigabytes = (dict(zip(checkouts, each, strict=True)) for each in np.median(turns, 0).T.tolist())
    for side in checkouts:
        for result in json.loads(Path(side, "results.json").read_text())["results"]:
            if result["findings"]["faces"]["score"] is None:
                sys.exit(f"No face of {result['path']} was judged, so the time would be too short.")
    return {"ratio": seconds["ours"] / seconds["against"], "seconds": seconds, "gigabytes": gigabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout, such as the last release's")
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated (default: all)")
    parser.add_argument("--rounds", type=int, default=7)
    flags = parser.parse_args()
    against = flags.against and flags.against.resolve()
    parts, figures = flags.only or (PARTS if against else PARTS[:1]), dict[str, Any]()
    if set(parts) != {"networks"} and not (against and (against / "magjax_check/main.py").is_file()):
        parser.error("photos and video need --against, with a checkout of magjax")
    os.environ["JAX_PLATFORMS"] = "cpu"
    if "networks" in parts:
        figures |= networks(flags.rounds)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if "photos" in parts:
            commands.write_photos("megapixel10")
            figures["photos"] = beside(against, "megapixel10", flags.rounds)
        if "video" in parts:
            commands.write_three_faces("720p.mp4", 60)
            figures["video"] = beside(against, "720p.mp4", flags.rounds)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
