"""`python -m magjax.demo`: trains a tiny MAG and shows its game, then runs the shipped model on a splice."""

import sys
from pathlib import Path

import cv2
import numpy as np

import magjax
from forensics_core import process
from forensics_core.cli import Parser, exit_status
from forensics_core.reports.out_folder import write_picture
from input_pipeline.folders import sample_photo
from input_pipeline.media.images import read_photo
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.cutouts import SourcePhoto

_UNSEEN = "rocket.jpg", "chelsea.png"  # The demo does not train on these.
_SHOWN = 6


def sample_splice() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a photo of a launch pad, the same with a cat's face pasted into the sky, and the mask."""
    host, donor = (read_photo(sample_photo("skimage/data", name)).pixels for name in _UNSEEN)
    piece = cv2.resize(donor, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    matte, moved = np.zeros(host.shape[:2], np.uint8), np.zeros_like(host)
    moved[60 : 60 + piece.shape[0], 350 : 350 + piece.shape[1]] = piece
    cv2.ellipse(matte, (472, 136), (72, 68), 0, 0, 360, (255,), cv2.FILLED, cv2.LINE_AA)
    alpha = matte / np.float32(255)
    return host, cv2.blendLinear(moved, host, alpha, 1 - alpha), matte > 127


def run(folder: Path) -> int:
    """Writes the demo's photos, run and reports into a folder, and returns the exit status."""
    untouched, spliced, _ = sample_splice()
    for name, pixels in ("untouched.png", untouched), ("spliced.png", spliced):
        write_picture(folder / "photos", name, pixels)
    magjax.train(magjax.load_config("mag_demo"), folder / "run")
    composer = Composer(
        [SourcePhoto(sample_photo("skimage/data", name), name) for name in _UNSEEN], blending="rough"
    )
    for index in range(_SHOWN):
        made = composer.make(index % 2, (64, 64), np.random.default_rng(index))
        write_picture(folder / "rough", f"{index}.png", made.pixels)
    magjax.retouch(folder / "rough", folder / "trained", folder / "run")
    print(f"For the game of the tiny MAG that you trained, open {folder / 'trained/report.html'}")
    try:
        magjax.detect(folder / "photos", folder / "shipped", second_opinions=True)
    except magjax.UsageError as error:
        print(f"The shipped model did not run. {error}", file=sys.stderr)
    else:
        print(f"For the shipped model, open {folder / 'shipped/report.html'}")
    return 0


def main() -> int:
    parser = Parser("python -m magjax.demo", "Trains a tiny MAG, shows its game, and runs the shipped model.")
    parser.add_argument("--out", metavar="DIR", default="runs/demo", type=Path, help="default: runs/demo")
    process.keep_freed_memory()
    return exit_status(lambda: run(parser.parse_args().out))


if __name__ == "__main__":
    sys.exit(main())
