import json
import shlex
import shutil
import time

import jax
import numpy as np
import pytest
from PIL import Image

from forensics_core.models import SavedModel
from magjax.main import main
from tests.magjax.test_step import TRAINS
from tests.support import ANNOTATOR_ALONE, TINY_FLAGS, assert_close, logged, photo, start


def weights(workdir):
    return SavedModel.read(workdir, ["splices"]).weights


def test_a_workdir_has_losses_events_and_a_grid(tiny_run):
    last = logged(tiny_run)[-1]
    assert set(last) == {
        "step",
        "validation_ap",
        "validation_f1",
        *(f"loss_{t}" for t in TRAINS if t not in ("semantic", "structure", "palette")),
    }
    assert last["step"] == 6
    assert Image.open(tiny_run / "grid.png").size == (2 * 32, 4 * 32)
    events = b"".join(path.read_bytes() for path in tiny_run.glob("events.out.tfevents.*"))
    assert b"loss_on_retouched" in events and b"PNG" in events


def test_after_kill_the_same_command_ends_exactly_as_an_unbroken_run(tmp_path, tiny_run):
    process = start("-m", "magjax.main", *TINY_FLAGS, f"--workdir={tmp_path}")
    while process.poll() is None and not (tmp_path / "checkpoints/2").exists():
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert process.returncode == -9
    assert main([*TINY_FLAGS, f"--workdir={tmp_path}"]) == 0
    assert logged(tmp_path) == logged(tiny_run)
    np.testing.assert_equal(weights(tmp_path), weights(tiny_run))


def test_two_devices_give_the_losses_and_parameters_of_one(tmp_path, tiny_run):
    process = start("-m", "magjax.main", *TINY_FLAGS, f"--workdir={tmp_path}", JAX_NUM_CPU_DEVICES="2")
    assert "on 2 × cpu" in process.communicate()[1]
    assert process.returncode == 0
    for two, one in zip(logged(tmp_path), logged(tiny_run), strict=True):
        assert two == pytest.approx(one, rel=1e-3)
    assert_close(weights(tmp_path), weights(tiny_run), 0.01)
    assert main([*TINY_FLAGS, f"--workdir={tmp_path}", "--config.num_steps=6"]) == 0  # restores on one device


def test_it_learns_from_folders(tmp_path):
    """The splice is a green square."""
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    for index in range(6):
        pixels, mask = photo()[40 * index :: 4, ::4][:48, :48].copy(), np.zeros((48, 48), bool)
        mask[4 * index : 4 * index + 20, 10:30] = True
        pixels[mask] = 0, 255, 0
        Image.fromarray(pixels).save(tmp_path / f"images/{index}.png")
        Image.fromarray(mask).save(tmp_path / f"masks/{index}_gt.png")
    (tmp_path / "images/0.png").write_bytes(b"")
    overrides = (
        *(f"data.{folder}={tmp_path / folder}" for folder in ("images", "masks")),
        *("num_steps=80", "checkpoint_every=80", "validate_every=80", "optimiser.learning_rate=0.01"),
    )
    flags = [*TINY_FLAGS, *ANNOTATOR_ALONE, *(f"--config.{each}" for each in overrides)]
    assert main([*flags, f"--workdir={tmp_path}/run"]) == 0
    assert logged(tmp_path / "run")[-1]["validation_ap"] > 0.9


def test_another_config_is_refused_by_name_and_changes_nothing(tmp_path, tiny_run, refused):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    assert "data.size was 32 and is now 64" in refused(
        *TINY_FLAGS, "--config.data.size=64", "--workdir", workdir
    )
    assert json.loads((workdir / "config.json").read_text())["config"]["data"]["size"] == 32
    assert "holds no run" in refused(*TINY_FLAGS, "--workdir", tmp_path)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--config.num_step=3", "Did you mean num_steps?"),
        ("--config.num_steps=many", "a whole number"),
        ("--config.num_steps=0", "at least 1"),
        ("--config.seed", "needs a value"),
        ("--config.data.size=36", "a multiple of 8"),
        ("--config.annotator.kind=vit", "no annotator 'vit'. Choose from dinov2, "),
        ("--config.optimiser.learning_rate=nan", "0 or more"),
        ("--config.data.photos=/no/such/folder", "/no/such/folder is not a folder"),
        ("--config.data.images=photos", "give both"),
        ("--config=nothing", "no config nothing"),
        ("--epochs=3", "--epochs=3"),
    ],
)
def test_a_wrong_call_gets_one_line_and_writes_nothing(tmp_path, refused, flag, words):
    assert words in refused(*TINY_FLAGS, f"--workdir={tmp_path}/run", flag)
    assert not (tmp_path / "run").exists()


def test_without_data_the_papers_config_ends_with_a_command_that_trains(tmp_path, capsys):
    flags = [
        flag for flag in TINY_FLAGS if not flag.startswith(("--config.data.samples", "--config.data.dataset"))
    ]
    assert main([*flags, "--workdir", f"{tmp_path}/run", f"--config.data.data_dir={tmp_path}/my data"]) == 2
    message = capsys.readouterr().err
    assert all(words in message for words in ("ColorFakeImages", "CAT-Net"))
    program, *command = shlex.split(message.splitlines()[-1])
    assert program == "magjax" and main(command) == 0
    assert logged(tmp_path / "run_samples")[-1]["step"] == 6 and not (tmp_path / "run").exists()


def test_bfloat16_gives_nearly_the_same_losses_and_keeps_float32_parameters(tmp_path, tiny_run):
    assert main([*TINY_FLAGS, f"--workdir={tmp_path}", "--config.compute_dtype=bfloat16"]) == 0
    rounded, exact = ({k: v for k, v in logged(w)[-1].items() if "loss" in k} for w in (tmp_path, tiny_run))
    assert rounded == pytest.approx(exact, rel=0.03) and rounded != exact
    assert {leaf.dtype.name for leaf in jax.tree.leaves(weights(tmp_path))} == {"float32"}


def test_a_run_can_start_from_another_models_annotator(tmp_path, tiny_run, refused):
    flags = [*TINY_FLAGS, f"--config.data.start={tiny_run}", "--config.optimiser.learning_rate=1e-9"]
    flags += ["--config.loss.fool_annotation_critic=0", "--config.loss.fool_image_critic=0"]
    flags += ["--config.loss.on_authentic=0", "--config.loss.on_spliced=0"]
    assert main([*flags, "--config.num_steps=1", f"--workdir={tmp_path / 'a'}"]) == 0
    assert_close(weights(tmp_path / "a")["annotator"], weights(tiny_run)["annotator"])
    assert "does not fit" in refused(*flags, "--config.annotator.widths=(4,4)", f"--workdir={tmp_path / 'b'}")
