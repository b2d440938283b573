"""python -m benchmarks.commands

Times the shipped models' commands from their start, with their peak memory, at the usual size and at ten
times that. The inputs are made from the demo's photos. Each command runs once beforehand, to fill the caches.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.resizing import resize
from input_pipeline.media.video import write_video
from input_pipeline.splices.samples import sample_photo

PHOTOS = {
    "one": (1, 256, 384),
    "photos10": (10, 256, 384),
    "photos100": (100, 256, 384),
}  # count, height, width
PHOTOS |= {"megapixel10": (10, 816, 1224), "24megapixels": (1, 4000, 6000), "panorama": (1, 1500, 12000)}
FACES = {"faces100": (100, 256, 256), "faces1000": (1000, 256, 256)}
VIDEOS = {"720p_10s.mp4": 10, "720p_100s.mp4": 100}


def write_inputs() -> None:
    portrait = read_upright(sample_photo("skimage/data", "astronaut.png"))
    for name, (count, *size) in (PHOTOS | FACES).items():
        Path(name).mkdir()
        content = encode(resize(portrait, *size), "JPEG", quality=90)
        for index in range(count):
            Path(name, f"{index}.jpg").write_bytes(content)
    three = np.pad(np.tile(portrait[:, :420], (1, 3, 1)), ((104, 104), (10, 10), (0, 0)))
    for name, seconds in VIDEOS.items():
        write_video(
            name, ((i / 25, np.roll(three, round(9 * np.sin(i / 9)), 0)) for i in range(25 * seconds))
        )


def timed(program: str, *arguments: str) -> str:
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", f"{program}.main", *arguments, "--out=out"], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    seconds, gigabytes = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
    return f"| {program} {' '.join(arguments)} | {seconds:.1f} s | {gigabytes:.2f} GB |"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        for command, names in (
            ("magjax detect", PHOTOS),
            ("qnetjax score --cropped", FACES),
            ("qnetjax detect", VIDEOS),
        ):
            print("first use:", timed(*command.split(), next(iter(names))))
            for name in names:
                print(timed(*command.split(), name), flush=True)


if __name__ == "__main__":
    main()
