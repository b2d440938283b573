"""python -m tests.promises.record NAME stores what this release writes in tests/promises/NAME.

Do it when a format's version changes. A stored folder is never changed or removed.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path
from unittest import mock

from PIL import Image

import magjax.main
import magjax_check
import qnetjax.main
from forensics_base.locations import write_json
from input_pipeline.faces import finder
from magjax_check import cases
from magjax_check.casework import Casework, CheckUploads
from magjax_check.comparison.archive import Archive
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
    "video": [
        *("encoder.kind=dinov2", "encoder.rank=1", "data.size=56", "aggregator.kind=plain"),
        *("encoder.tuned_norms=true", "encoder.unit_length=true"),
    ],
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


def casework():
    return Casework(CheckUploads.from_flags("clones,provenance", None, None, None), with_originals=False)


def finished(work, case):
    """Returns the results of a case's first file by stage, once all its work is done."""
    while work.step(case):
        pass
    return {stage: found["result"] for stage, found in case.uploads[1].found.items()}


def scores_only(out):
    return magjax.detect("photo.png", out, "exports/MAG", scores_only=True)


def reproduce(out):
    return magjax.reproduce("retoucher", out, scale="smoke", rows=["without"])


def replace_in_records(folder, old, new):
    """A reproduction's records name its own folder, which the stored copy calls FOLDER."""
    for path in Path(folder).rglob("*"):
        if path.suffix in (".json", ".csv", ".md"):
            path.write_bytes(path.read_bytes().replace(os.fsencode(old), os.fsencode(new)))


def record_formats_of_release_3(scratch):
    assert magjax.main.main(["export", "--model=exports/MAG", "--out=exports/MAG-onnx", "--format=onnx"]) == 0
    use("MAG", "exports/MAG-onnx", "results/MAG-onnx")
    scores_only("results/scores_only")

    Archive(["photo.png"], scratch / "index.sqlite", str).refresh()
    with closing(sqlite3.connect(scratch / "index.sqlite")) as index:
        # The stored copy has no path or times of this machine.
        index.executescript("UPDATE files SET file = '', stamp = ''; UPDATE pictures SET file = ''")
        index.execute("VACUUM INTO 'index.sqlite'")

    Path("cases").mkdir()
    work = casework()
    case = cases.Cases(Path("cases"), False, work.settings).new()
    case.rename("Café photos")
    for name, role in ("tip/a.png", cases.FILE), ("wire.png", cases.ORIGINAL):
        case.add(name, role, Path(shutil.copy("photo.png", case.scratch())))
    write_json(Path("results/case.json"), finished(work, case))
    for path in case.folder.glob("originals.sqlite*"):  # It is made again, and names this machine's paths.
        path.unlink()

    reproduce("reproduction")
    shutil.rmtree("reproduction/data")  # It is made again.
    replace_in_records("reproduction", Path("reproduction").resolve(), "FOLDER")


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
    record_formats_of_release_3(scratch)
    for path in (*folder.rglob("*.html"), *folder.rglob(".lock")):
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
