"""python -m tests.promises.record NAME stores what this release writes in tests/promises/NAME.

Do it when a format's version changes. A stored folder is never changed or removed.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

import magjax.main
import qnetjax.main
from input_pipeline.faces import finder
from tests.support import photo
from tests.training.faults import tasks
from tests.video.scenes import find_squares

USES = {  # each stored model's program, and the command whose results are stored
    "MAG": (magjax, ["detect"]),
    "CycleGAN": (magjax, ["translate"]),
    "Q-Net": (qnetjax, ["score", "--cropped"]),
    "video": (qnetjax, ["detect", "--cropped"]),
}


def use(name, model, out):
    """Run in the stored folder, so that results hold no other path."""
    program, command = USES[name]
    assert program.main.main([*command, "photo.png", f"--model={model}", f"--out={out}"]) == 0


def record(folder, scratch):
    finder._cascade = lambda: find_squares
    Image.fromarray(photo()[:256:4, 96:352:4]).save("photo.png")
    for name, (_, flags) in tasks(scratch).items():
        main, workdir = USES[name][0].main.main, "workdir" if name == "MAG" else scratch / name
        assert (
            main([*flags, f"--workdir={workdir}", "--config.keep_checkpoints=1", "--config.num_steps=4"]) == 0
        )
        assert main(["export", f"--model={workdir}", f"--out=exports/{name}"]) == 0
        use(name, f"exports/{name}", f"results/{name}")
    for name in "real", "fake":
        Path(name).mkdir()
        shutil.copy("photo.png", name)
    magjax.make_study("real", "fake", "study")
    for name in "real", "fake":
        shutil.rmtree(name)
    for path in (*folder.rglob("*.html"), folder / "workdir/.lock"):
        path.unlink(missing_ok=True)
    for path in folder.rglob(
        "commit_success.txt"
    ):  # Orbax notes this machine's path there, and never reads it
        path.write_text("")


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(sys.argv[1])
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary, chdir(target):
        os.environ["TFDS_DATA_DIR"] = temporary
        record(target, Path(temporary))
