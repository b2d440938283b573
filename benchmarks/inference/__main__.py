"""python -m benchmarks.inference [--against=CHECKOUT]

Times the shipped splice and face networks beside the same networks in PyTorch and ONNX Runtime, on the CPU.
Each has a process of its own, with the same allocator settings and all cores, and they take turns. Then it
times `magjax detect` on one small photo, and `qnetjax detect` on 720p. The last line is JSON.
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

PARTS = "networks", "photo", "video"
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


def photo(rounds: int, against: Path | None) -> dict[str, Any]:
    """Times one photo. `ratio` is our time over the other checkout's, without JAX's own start."""
    commands.write_photos("one")
    checkouts = {"ours": commands.ROOT} | ({"against": against} if against else {})
    runs = {"idle": (commands.ROOT, ["-c", "import jax; jax.devices()"])}
    for name, root in checkouts.items():
        for package in root.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)  # as installing does
        runs[name] = root, ["-m", "magjax.main", "detect", "one", f"--out={name}"]
    turns = [
        {name: commands.measured(*arguments, root=root)[0] for name, (root, arguments) in runs.items()}
        for _ in range(1 + rounds)
    ][1:]  # the first fills the caches
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in runs}
    beyond = {name: seconds[name] - seconds["idle"] for name in checkouts}
    return {"ratio": against and beyond["ours"] / beyond["against"], "seconds": seconds}


def video(length: int) -> dict[str, Any]:
    """Times one video. `share` is the whole command's time over the video's length."""
    for seconds in 2, length:  # the first fills the caches
        commands.write_three_faces("720p.mp4", seconds)
        took = commands.measured("-m", "qnetjax.main", "detect", "720p.mp4", "--out=video")[0]
    (result,) = json.loads(Path("video/results.json").read_text())["results"]
    if sum(track["score"] is not None for track in result["tracks"]) != 3:
        sys.exit("The video's three faces were not judged as three.")
    return {"share": took / length, "seconds": took, "length": length}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="a checkout, as of release 1, to time on the photo too")
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated (default: all)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--video_seconds", type=int, default=100)
    flags = parser.parse_args()
    if (against := flags.against and flags.against.resolve()) and not (against / "magjax/main.py").is_file():
        parser.error(f"{against} is no checkout of magjax")
    os.environ["JAX_PLATFORMS"] = "cpu"
    parts, figures = flags.only or PARTS, dict[str, Any]()
    if "networks" in parts:
        figures |= networks(flags.rounds)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if "photo" in parts:
            figures["photo"] = photo(flags.rounds, against)
        if "video" in parts:
            figures["video"] = video(flags.video_seconds)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
