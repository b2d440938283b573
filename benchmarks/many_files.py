"""python -m benchmarks.many_files [--counts N ...]

Times `--scores_only` on ever more tiny files, with its peak memory, and then one worker against two. NOI
stands in for a model in the first part, so that the runner's own cost shows.
"""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.commands import measured
from input_pipeline.folders import sample_photo
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import resize

_IN_A_FOLDER, _FOR_WORKERS = 1000, 400


def write_list(name: str, count: int, side: int) -> str:
    """Writes `count` links to a photo, and returns the flag that names their list."""
    content = encode(resize(read_upright(sample_photo("skimage/data", "astronaut.png")), side, side), "JPEG")
    with open(f"{name}.txt", "w") as listing:
        for number in range(count):
            folder, index = Path(name, str(number // _IN_A_FOLDER)), number % _IN_A_FOLDER
            if index:
                os.link(folder / "0.jpg", folder / f"{index}.jpg")
            else:
                folder.mkdir(parents=True)
                (folder / "0.jpg").write_bytes(content)
            print(folder / f"{index}.jpg", file=listing)
    return f"--from_list={name}.txt"


def detect(*flags: str) -> tuple[float, float]:
    return measured("-m", "magjax.main", "detect", "--scores_only", "--out=out", *flags)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().counts
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for count in counts:
            seconds, gigabytes = detect("--model=noi", write_list(f"tiny{count}", count, 32))
            print(
                f"{count:,} files: {seconds:.0f} s, {1000 * seconds / count:.2f} ms each, {gigabytes:.3f} GB"
            )

        # `clones` uses one core, so a second worker has a core of its own to gain.
        os.environ["OPENCV_FOR_THREADS_NUM"] = os.environ["OMP_NUM_THREADS"] = "1"
        flags = "--model=clones", write_list("photos", _FOR_WORKERS, 256)
        alone, one, two = (
            detect(*flags, *more)[0] for more in ([], ["--cluster=local:1"], ["--cluster=local:2"])
        )
    print(f"{_FOR_WORKERS:,} photos: {alone:.0f} s alone, {one:.0f} s with one worker, {two:.0f} s with two.")
    print(f"The efficiency of two workers is {alone / two / 2:.0%}, with their start.")


if __name__ == "__main__":
    main()
