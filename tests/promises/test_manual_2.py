"""A program that follows release 2's manual goes on working. manual_2/ is a copy of what it shows."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from forensics_core.config import flatten, load_config, with_defaults
from input_pipeline.media.video import write_video
from magjax.demo import sample_splice
from tests.support import PROGRAMS, ROOT, logged, parse, photo

MANUAL = Path(__file__).with_name("manual_2")
STORED = Path(__file__).with_name("release_2")
COMMANDS = [line for line in (MANUAL / "commands.txt").read_text().splitlines() if not line.startswith("#")]
SNIPPETS = re.findall(r"```python\n(.*?)```", (MANUAL / "snippets.md").read_text(), re.S)
MODELS = {"mine": "workdir", "mag_small": "workdir", "modern_to_retro": "exports/CycleGAN"}
# The commands that are run, with any flag that makes them quick. The others need large data or a network.
RUN = {
    "magjax-check inbox photo.jpg clip.mp4 --out=out": "",
    "magjax detect photo.jpg --out=out --model=runs/mine": "",
    "magjax retouch photo.jpg --out=out --model=runs/mag_small": "",
    "magjax translate street.jpg clip.mp4 --out=out --model=runs/modern_to_retro": "",
    "magjax evaluate --images=forged --masks=masks --authentic=real --out=out": "--model=runs/mine",
    "magjax study --real=retro --fake=mag/translated --fake=cyclegan/translated --out=study": "",
    "qnetjax detect clip.mp4 photo.jpg --out=out --draw": "",
    "qnetjax score faces --out=out --cropped": "",
    "qnetjax filter faces --out=out --cropped --threshold=0.5 --copy": "",
}

pytestmark = pytest.mark.usefixtures("registries")


def run_python(*arguments):
    """Returns the output of a process of its own, in which no other test has registered a part."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The working directory has tiny files under the names that the manual uses."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QNETJAX_FACE_MODEL", "cascade")
    untouched, spliced, mask = (picture[::4, ::4] for picture in sample_splice())
    face = photo()[:256, 96:352]
    folders = "real", "retro", "mag/translated", "cyclegan/translated"
    for name, pixels in {
        "photo.jpg": face,
        "faces/a.jpg": face,
        "inbox/a.jpg": face[:, ::-1],
        "street.jpg": untouched,
        **{f"{folder}/{n}.jpg": untouched[n:] for n, folder in enumerate(folders)},
        "forged/a.png": spliced,
        "masks/a.png": mask,
        "CASIA1/Sp/Sp_D_CND_A_pla0005_pla0023_0281.jpg": spliced,
        "CASIA1/masks/Sp_D_CND_A_pla0005_pla0023_0281_gt.png": mask,
        **{f"CASIA1/Au/Au_pla_000{n}.jpg": untouched[n:] for n in range(9)},
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
    write_video("clip.mp4", [(index / 5, face) for index in range(3)])
    for name, stored in MODELS.items():
        shutil.copytree(STORED / stored, f"runs/{name}")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_flags_and_config_keys_that_exist(command):
    parse(command)


@pytest.mark.usefixtures("users_folder", "dinov2")
@pytest.mark.parametrize("command", RUN)
def test_a_command_runs(command):
    assert command in COMMANDS
    program, *arguments = shlex.split(f"{command} {RUN[command]}")
    assert PROGRAMS[program](arguments) == 0
    written = "study/key.json" if "study" in arguments else "out/results.json"
    assert json.loads(Path(written).read_text())["version"] >= 1


@pytest.mark.usefixtures("users_folder")
def test_a_plug_ins_network_trains_on_a_manifest():
    (command,) = (each for each in COMMANDS if "--config.annotator.kind=mine" in each)
    parts = (each for each in SNIPPETS if "register_method" in each or "register_annotator" in each)
    Path("mine.py").write_text("\n".join(parts))
    shutil.copy("forged/a.png", "forged/b.png")
    Path("photos.csv").write_text(
        "image,mask,label,split\nforged/a.png,masks/a.png,fake,train\nreal/0.jpg,,real,train\n"
        "forged/b.png,masks/a.png,fake,validation\n"
    )
    shutil.rmtree("runs/mine")
    tiny = "num_steps=2 batch_size=1 data.size=32 data.validation_examples=1 retoucher.widths=4,4"
    run_python("-m", "magjax.main", *shlex.split(command)[1:], *(f"--config.{each}" for each in tiny.split()))
    assert logged(Path("runs/mine"))[-1]["step"] == 2


@pytest.mark.usefixtures("users_folder", "dinov2")
def test_the_python_snippets_run():
    names = {}
    for snippet in SNIPPETS:
        exec(snippet, names)
    assert len(names["records"]) == 1 and names["get_config"]().annotator.width == 32
    assert names["found"].map.shape == (256, 256) and 0 <= names["faces"][0]["quality"] <= 1
    np.testing.assert_equal(jax.device_get(names["annotator"]), names["model"].params)
    assert len(names["verdict"]["tracks"]) == 1 and set(names["figures"]) >= {"mine", "red", "constant"}


def test_the_examples_train_export_and_restore(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "a map of (400, 600)" in run_python(MANUAL / "examples/own_network.py")
    assert "Orbax alone gives the same outputs." in run_python(MANUAL / "examples/restored_checkpoint.py")


def test_the_example_of_a_data_set_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(MANUAL / "examples/own_dataset.py"), run_name="__main__")
    assert names["figures"]["noi"]["ap"] > 0.8


@pytest.mark.parametrize("file", sorted(MANUAL.glob("configs/*.py")), ids=lambda path: path.stem)
def test_a_copy_of_a_config_keeps_its_values_and_takes_flags(file):
    written = dict(flatten(runpy.run_path(str(file))["get_config"]()))
    assert dict(flatten(load_config(file))).items() >= written.items()
    assert load_config(file, {"batch_size": "2"}).batch_size == 2


@pytest.mark.parametrize(("name", "task"), [("mag", "splices"), ("qnet", "quality"), ("ffiw", "video")])
def test_the_defaults_are_release_2s_values(name, task):
    written = dict(flatten(runpy.run_path(str(MANUAL / f"configs/{name}.py"))["get_config"]()))
    written.pop("aggregator.over_windows", None)  # release 2 gave "mean" to a config without it, too
    assert dict(flatten(with_defaults({"task": task}))).items() >= written.items()


def test_a_copy_of_mag_crops_and_labels_as_it_did():
    data = load_config(MANUAL / "configs/mag.py").data
    assert data.rescale and not data.blank_spliced_classes
