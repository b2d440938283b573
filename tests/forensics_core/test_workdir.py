"""What binds a workdir to its config, how stored runs are migrated, and which folders name a model."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import magjax
from forensics_base.errors import UsageError
from forensics_core.config import flatten, load_config, with_defaults
from forensics_core.migrations import MODEL_MIGRATIONS, MODEL_VERSION, read_migrated
from forensics_core.models import SavedModel
from forensics_core.workdir import Workdir
from tests.support import ROOT, TINY, TINY_FLAGS

STORED = ROOT / "tests/promises"
RECORDS = sorted([*STORED.glob("release_*/workdir*/config.json"), *STORED.glob("release_*/*/*/model.json")])
RECORDS = [path for path in RECORDS if not path.with_name("model.onnx").exists()]  # ONNX has its own format.


@pytest.fixture(params=["release_1", "release_2"])
def old_run(request, tmp_path):
    return Workdir(shutil.copytree(STORED / request.param / "workdir", tmp_path / "run"))


def run_of(folder, config, version=1):
    (folder / "checkpoints/1").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"version": version, "config": config, "facts": {}}))
    return Workdir(folder)


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: str(path.parent.relative_to(STORED)))
def test_a_migrated_config_keeps_its_values_and_gains_its_tasks_defaults(path):
    written = json.loads(path.read_text())["config"]
    record = read_migrated(path, MODEL_MIGRATIONS)
    assert record["version"] == MODEL_VERSION
    assert dict(flatten(record["config"])) == dict(flatten(with_defaults(written)))


def test_a_record_without_its_config_is_damaged(tmp_path):
    (tmp_path / "config.json").write_text('{"version": 1}')
    with pytest.raises(UsageError, match="is damaged"):
        Workdir(tmp_path).read()


def test_an_export_goes_to_the_home_folder_whole_and_is_damaged_without_a_key(
    tiny_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    magjax.export(tiny_run, "~/model")
    assert (tmp_path / "model/weights.safetensors").is_file() and not (tmp_path / "~").exists()
    described = json.loads((tmp_path / "model/model.json").read_text())
    del described["facts"]
    (tmp_path / "model/model.json").write_text(json.dumps(described))
    with pytest.raises(UsageError, match="is damaged: it has no facts"):
        magjax.load_model("~/model")


def test_an_older_run_of_mag_goes_on_as_it_began(old_run, caplog):
    for _ in range(2):  # the first start rewrites config.json
        config = load_config("mag", TINY)
        old_run.resolve(config, 1, ())
        assert (config.data.blank_spliced_classes, config.data.rescale) == (False, True)
        with old_run.claim(config, old_run.read()["facts"], 6):
            pass
    assert "data.rescale, and goes on as it began" in caplog.text
    assert json.loads((old_run.path / "config.json").read_text())["version"] == MODEL_VERSION


def test_a_flag_against_how_a_run_began_is_refused_and_not_overridden(old_run, refused):
    said = refused(*TINY_FLAGS, f"--workdir={old_run.path}", "--config.data.rescale=false")
    assert "data.rescale was True and is now False" in said


def test_a_new_run_has_no_pinned_key(tmp_path):
    workdir = run_of(tmp_path, load_config("mag", TINY).to_dict(), MODEL_VERSION)
    with pytest.raises(UsageError, match="rescale was False"):
        workdir.resolve(load_config("mag", TINY | {"data.rescale": True}), 1, ())


def test_a_refusal_gives_every_flag_with_which_the_run_goes_on(old_run):
    retuned = TINY | {"retoucher.guided": True, "loss.reconstruction": 0.3, "data.blending": "rough"}
    retuned |= {"annotator.widths": (8, 8), "data.photos": ("my photos",), "data.start": "shipped"}
    with pytest.raises(UsageError, match="3 more differ") as refusal:
        old_run.resolve(load_config("mag", retuned), 1, ())
    flags = shlex.split(str(refusal.value).partition("by adding ")[2])
    config = load_config("mag", retuned | dict(flag.removeprefix("--config.").split("=") for flag in flags))
    old_run.resolve(config, 1, ())
    assert len(flags) == 6 and (config.loss.reconstruction, config.annotator.widths) == (10, (4, 4, 4))


def test_a_run_of_release_1_keeps_the_encoder_that_was_shipped_then(tmp_path):
    old = load_config("ffiw_dino", {"data.start": "shipped"}).to_dict()
    del old["task"], old["data"]["frozen_encoder"]
    workdir = run_of(tmp_path, old)
    workdir.resolve(load_config("ffiw_dino"), 1, ())
    data = workdir.read()["config"]["data"]
    assert (data["start"], data["frozen_encoder"]) == ("", "shipped_self_blends")


def test_a_run_on_the_papers_data_set_does_not_turn_to_the_samples(tmp_path):
    workdir = run_of(tmp_path, load_config("mag", {"data.samples": True}).to_dict())
    assert workdir.read()["config"]["data"]["samples"] is False


@pytest.fixture
def two_steps(tmp_path, monkeypatch):
    """The working directory has a run whose step 4 is not its newest."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "release_2/workdir", "run")
    shutil.copytree(STORED / "release_1/workdir/checkpoints/4", "run/checkpoints/9")
    Path("best").symlink_to("run/checkpoints/4")


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(
    ("inside", "model"),
    [
        (".", "run/checkpoints/4"),
        (".", "run/checkpoints/4/"),
        (".", "run/checkpoints/4/weights"),
        (".", "best"),
        ("run/checkpoints/4", "."),
        ("run/checkpoints/4/weights", ".."),
        ("run/checkpoints/9", "../4"),
    ],
)
def test_a_checkpoints_own_folder_names_that_step(inside, model, monkeypatch):
    wanted = SavedModel.read("run", ["splices"], 4)
    monkeypatch.chdir(inside)
    found = SavedModel.named(model, {}, ["splices"])
    assert found.step == 4 and found.config == wanted.config
    np.testing.assert_equal(found.weights, wanted.weights)


@pytest.mark.usefixtures("two_steps")
def test_other_ways_to_name_a_checkpoint():
    assert SavedModel.read("run/checkpoints", ["splices"]).step == 9
    with pytest.raises(UsageError, match="holds step 4, and has no step 9"):
        SavedModel.read("run/checkpoints/4", ["splices"], 9)
    with pytest.raises(UsageError, match="a checkpoint without its run's config"):
        SavedModel.read(shutil.copytree("best", "moved"), ["splices"])


def test_each_shipped_name_reads_its_own_folder():
    shipped = {"shipped": STORED / "release_2/exports/MAG", "other": STORED / "release_2/exports/LSC"}
    tasks = ["splices", "lsc"]
    assert [SavedModel.named(name, shipped, tasks).config["task"] for name in (None, "other")] == tasks
    with pytest.raises(UsageError, match="a name: shipped, other"):
        SavedModel.named("absent", shipped, tasks)
