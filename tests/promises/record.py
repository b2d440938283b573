"""python -m tests.promises.record NAME stores what this release writes in tests/promises/NAME.

Do it when a format's version changes. A stored folder is never changed or removed.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

from PIL import Image

import magjax.main
import magjax_check
import qnetjax.main
from input_pipeline.faces import finder
from tests.forensics_core.faults import tasks
from tests.qnetjax.video.scenes import find_squares
from tests.support import photo

USES = {  # each stored model's program, and the command whose results are stored
    "MAG": (magjax, ["detect"]),
    "CycleGAN": (magjax, ["translate"]),
    "Q-Net": (qnetjax, ["score", "--cropped"]),
    "video": (qnetjax, ["detect", "--cropped"]),
    "MAG-dinov2": (magjax, ["detect"]),
    "video-dinov2": (qnetjax, ["detect", "--face_model=cascade"]),
}
ADDED = {  # by release 2
    "ManTra-Net": (magjax, ["detect"]),
    "LSC": (magjax, ["detect"]),
    "UNIT": (magjax, ["translate"]),
    "AGGAN": (magjax, ["translate"]),
}
WORKDIRS = {"MAG": "workdir", "ManTra-Net": "workdir_batch_norm"}
# An export names its networks and does not hold their code, so those of the shipped models are pinned too.
DINOV2 = {
    "MAG": ["annotator.kind=dinov2", "annotator.rank=1", "data.size=56", "retoucher.enabled=false"],
    "video": ["encoder.kind=dinov2", "encoder.rank=1", "data.size=56", "aggregator.kind=plain"],
}


def use(name, model, out):
    """Run in the stored folder, so that results hold no other path."""
    program, command = (USES | ADDED)[name]
    assert program.main.main([*command, "photo.png", f"--model={model}", f"--out={out}"]) == 0


def evaluate(out):
    for name in "images", "masks":
        Path(name).mkdir()
        shutil.copy("photo.png", name)
    magjax.evaluate(out, images="images", masks="masks", models=["exports/MAG"], strict_only=True)
    for name in "images", "masks":
        shutil.rmtree(name)


def check(out):
    """Without the shipped models, which a release may replace."""
    magjax_check.check("photo.png", out, checks=["clones", "noi", "provenance"])


def record(folder, scratch):
    Image.fromarray(photo()[:256:2, 96:352:2]).save("photo.png")
    runs = {name: flags for name, (_, flags) in tasks(scratch).items()}
    runs |= {f"{name}-dinov2": runs[name] + [f"--config.{each}" for each in DINOV2[name]] for name in DINOV2}
    for name, flags in runs.items():
        main, workdir = (USES | ADDED)[name][0].main.main, WORKDIRS.get(name, scratch / name)
        with mock.patch.object(finder, "_cascade", lambda: find_squares):
            assert (
                main([*flags, f"--workdir={workdir}", "--config.keep_checkpoints=1", "--config.num_steps=4"])
                == 0
            )
        assert main(["export", f"--model={workdir}", f"--out=exports/{name}"]) == 0
        use(name, f"exports/{name}", f"results/{name}")
    evaluate("results/evaluate")
    check("results/check")
    for name in "real", "fake":
        Path(name).mkdir()
        shutil.copy("photo.png", name)
    magjax.make_study("real", "fake", "study")
    for name in "real", "fake":
        shutil.rmtree(name)
    for path in (*folder.rglob("*.html"), *folder.glob("workdir*/.lock")):
        path.unlink(missing_ok=True)
    for path in folder.glob("results/*/.magjax"):  # it only serves --resume
        shutil.rmtree(path)
    for path in folder.rglob("commit_success.txt"):  # Orbax notes this machine's path, and never reads it
        path.write_text("")


if __name__ == "__main__":
    target = Path(__file__).resolve().with_name(sys.argv[1])
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary, chdir(target):
        os.environ["TFDS_DATA_DIR"] = temporary
        record(target, Path(temporary))
