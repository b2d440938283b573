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

from input_pipeline.folders import sample_photo
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import resize
from input_pipeline.media.video import write_video

ROOT = Path(__file__).parents[1]
PHOTOS = {
    "one": (1, 256, 384),
    "photos10": (10, 256, 384),
    "photos100": (100, 256, 384),
    "megapixel": (1, 816, 1224),
}  # count, height, width
PHOTOS |= {"megapixel10": (10, 816, 1224), "24megapixels": (1, 4000, 6000), "panorama": (1, 1500, 12000)}
FACES = {"faces100": (100, 256, 256), "faces1000": (1000, 256, 256)}
VIDEOS = {"720p_10s.mp4": 10, "720p_100s.mp4": 100}


def _portrait() -> np.ndarray:
    return read_upright(sample_photo("skimage/data", "astronaut.png"))


def write_photos(name: str) -> None:
    count, *size = (PHOTOS | FACES)[name]
    Path(name).mkdir()
    content = encode(resize(_portrait(), *size), "JPEG", quality=90)
    for index in range(count):
        Path(name, f"{index}.jpg").write_bytes(content)


def write_three_faces(name: str, seconds: int) -> None:
    three = np.pad(np.tile(_portrait()[:, :420], (1, 3, 1)), ((104, 104), (10, 10), (0, 0)))
    write_video(name, ((i / 25, np.roll(three, round(9 * np.sin(i / 9)), 0)) for i in range(25 * seconds)))


def measured(*arguments: str, root: Path = ROOT) -> tuple[float, float]:
    """Returns the seconds and peak gigabytes of Python with these arguments, in the checkout `root`."""
    environment, started = os.environ | {"PYTHONPATH": str(root)}, time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def timed(command: str, name: str, remark: str = "") -> float:
    """Times a command, prints its row of the table, and returns its seconds."""
    program, *words = command.replace("magjax-", "magjax_").split()
    seconds, gigabytes = measured("-m", f"{program}.main", *words, name, f"--out={program}")
    print(f"{remark}| {command} {name} | {seconds:.1f} s | {gigabytes:.2f} GB |", flush=True)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in PHOTOS | FACES:
            write_photos(name)
        for name, length in VIDEOS.items():
            write_three_faces(name, length)
        seconds: dict[tuple[str, str], float] = {}
        for command, names in (
            ("magjax detect", [*PHOTOS]),
            ("magjax-check", ["megapixel"]),
            ("qnetjax score --cropped", [*FACES]),
            ("qnetjax detect", [*VIDEOS]),
        ):
            for name in names[:1] + ["megapixel"] * (command == "magjax detect"):  # it has a second size
                timed(command, name, "first use: ")
            seconds |= {(command, name): timed(command, name) for name in names}
    check, allowed = seconds["magjax-check", "megapixel"], 1.5 * seconds["magjax detect", "megapixel"] + 1
    print(f"magjax-check takes {check / allowed:.2f} of 1.5 times magjax detect's time plus a second.")


if __name__ == "__main__":
    main()
