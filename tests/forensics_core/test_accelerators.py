"""What an accelerator gets, run on the CPU."""

import json
import os
import threading

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

import qnetjax
from benchmarks import arithmetic
from benchmarks.accelerator import inference, made_up
from benchmarks.accelerator.__main__ import main
from benchmarks.accelerator.steps import agreement
from forensics_base.errors import BadFile, RunStopped
from forensics_core import optimisers
from forensics_core.backbones.resnet import ResNet18
from forensics_core.backbones.vgg16 import Vgg16
from forensics_core.fast_cpu import SubpixelOps
from forensics_core.layers import Ops
from input_pipeline.batches import Examples, batches, stream
from magjax.models import PatchGan, UNet
from qnetjax.video_data import open_data
from tests.qnetjax.video.conftest import TINY_VIDEO
from tests.qnetjax.video.scenes import find_squares, write_videos
from tests.support import TINY, start

# The step is compiled four times. It keeps a U-Net, the retoucher and a PatchGAN, and so every kind of layer.
FEWER_PASSES = {"loss.on_spliced": 0.0, "loss.on_authentic": 0.0, "loss.fool_annotation_critic": 0.0}
FEWER_PASSES |= {"annotator.widths": (4, 4), "retoucher.widths": (4, 4)}


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def test_the_check_compares_with_the_cpu_and_resumes_a_background_checkpoint(
    accelerator, tmp_path, monkeypatch
):
    def tiny(name, folder, steps, config_of=made_up.config_of):
        config = config_of(name, folder, 3)
        config.update_from_flattened_dict(TINY | FEWER_PASSES | {"num_steps": 3, "processes": 2})
        return config

    monkeypatch.setattr(made_up, "config_of", tiny)
    monkeypatch.setattr(made_up, "_PHOTOS", 10)
    monkeypatch.setattr(arithmetic, "matrix_rate", lambda dtype: 1e11)
    monkeypatch.setattr("benchmarks.accelerator.__main__._has_pytorch", lambda: False)
    assert main(["mag", f"--out={tmp_path / 'check.json'}"]) == 0
    report = json.loads((tmp_path / "check.json").read_text())
    exact, rounded = report["steps"]
    assert exact["loss_error"] < 1e-4 < rounded["loss_error"] and exact["gradient_cosine"] > 0.9999
    assert report["resumed"] == {"steps": 3, "loss_error": 0, "passed": True}


def test_the_check_fails_on_a_cpu_unless_it_is_asked_for(tmp_path, capsys, monkeypatch):
    out, seen = tmp_path / "check.json", []
    assert main(["inference", f"--out={out}"]) == 1
    assert "pip install '.[cuda]'" in capsys.readouterr().err and not json.loads(out.read_text())["passed"]

    def checked(name, checked=inference.checked):
        seen.append(json.loads(out.read_text()))
        return checked(name)

    small = {name: (kind, (28, 28, 3), 2) for name, (kind, *_) in inference.NETWORKS.items()}
    monkeypatch.setattr(inference, "NETWORKS", small)
    monkeypatch.setattr(inference, "checked", checked)
    monkeypatch.setattr(made_up, "_PHOTOS", 1)
    monkeypatch.setattr(arithmetic, "matrix_rate", lambda dtype: 1e11)
    assert main(["inference", f"--out={out}", "--cpu"]) == 0
    assert len(seen[1]["inference"]) == 1 and not (seen[1]["complete"] or seen[1]["passed"])
    assert [row["output_error"] < 1e-4 for row in json.loads(out.read_text())["inference"]] == [True, True]


def test_the_checks_made_up_faces_need_no_video_library(tmp_path):
    script = f"""
import pathlib, sys
sys.modules["av"] = None
from benchmarks.accelerator import __main__, inference, made_up, resuming, steps
made_up._PHOTOS = 5
made_up.write_files(folder := pathlib.Path({str(tmp_path)!r}))
task = steps.build_task(made_up.config_of("ffiw", folder, 2), "float32")
assert task.examples.draw(0, 0, 0)["faces"].shape == (6, 8, 224, 224, 3)
"""
    process = start("-c", script)
    said = process.communicate()[1]
    assert process.returncode == 0, said


@pytest.mark.parametrize("loss, gradient", [(1.1, [3, 4]), (np.nan, [3, 4]), (1, [4, -3])])
def test_the_check_fails_a_step_that_differs(loss, gradient):
    assert not agreement(({"loss": loss}, np.array(gradient)), ({"loss": 1}, np.array([3, 4])))["passed"]


def test_operations_are_counted_as_by_hand():
    def twice(x, kernel):
        return jax.lax.scan(lambda x, _: (Ops().conv(x, kernel, padding=1) @ kernel[0, 0], None), x, length=2)

    traced = jax.make_jaxpr(twice)(np.ones((1, 5, 5, 4), np.float32), np.ones((3, 3, 4, 4), np.float32))
    assert arithmetic.operations(traced) == 2 * 2 * (25 * 4 * 36 + 25 * 4 * 4)


@pytest.mark.parametrize("network", [UNet(2, (4, 4, 4)), PatchGan(2), Vgg16(), ResNet18(1)])
def test_hidden_maps_stay_in_bfloat16_and_outputs_do_not(network):
    init = network.clone(ops=SubpixelOps("bfloat16")).init_with_output
    traced, (outputs, variables) = jax.make_jaxpr(init, return_shape=True)(
        jax.random.key(0), jnp.zeros((1, 32, 32, 3))
    )
    assert {leaf.dtype.name for leaf in jax.tree.leaves((outputs, variables))} == {"float32"}
    convolved = [e.outvars[0] for e in traced.eqns if e.primitive.name == "conv_general_dilated"]
    rounded = {e.outvars[0] for e in traced.eqns if e.primitive.name == "convert_element_type"}
    inputs = [e.invars[0] for e in traced.eqns if e.outvars and e.outvars[0] in convolved]
    assert [x in rounded for x in inputs] == [True] + [False] * (len(inputs) - 1)


@pytest.mark.parametrize("room, size", [(1, 1), (1700, 4), (10**6, 12)])
def test_a_micro_batch_of_0_is_what_the_memory_holds(room, size, monkeypatch):
    def objective(weight, part):
        return (weight * part["x"]).mean(), jnp.float32(len(part["x"]))

    monkeypatch.setattr(optimisers, "_room", lambda: room)
    x = jnp.arange(1200.0).reshape(12, 100)  # the backward pass needs 400 bytes an example
    assert optimisers.accumulate_gradients(objective, jnp.ones(()), {"x": x}, 0) == (
        pytest.approx(599.5),
        size,
    )


def made_by(make, processes):
    with batches(
        Examples(7, make),
        seed=3,
        batch_size=4,
        steps=range(2, 9),
        threads=2,
        processes=processes,
        host=1,
        hosts=2,
    ) as made:
        return list(made)


def test_processes_make_the_batches_of_threads_and_name_a_bad_file_once(caplog):
    def make(item, rng):
        if item == 2:
            raise BadFile("2.jpg is damaged.")
        return {"x": np.array([item, rng.random()]), "maker": np.array(os.getpid())}

    found = made_by(make, processes=2)
    assert caplog.messages == ["Skipped: 2.jpg is damaged."]
    for batch, wanted in zip(found, made_by(make, processes=1), strict=True):
        assert (batch["x"] == wanted["x"]).all() and (batch["index"] == wanted["index"]).all()
        assert os.getpid() not in batch["maker"] and not psutil.pid_exists(batch["maker"][0])


def test_the_bags_of_a_folder_of_videos_can_go_to_processes(tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
    config = qnetjax.load_config("ffiw", TINY_VIDEO | {"data.videos": write_videos(tmp_path, 2)})
    examples = open_data(config.data, None, False)[0]
    monkeypatch.undo()
    monkeypatch.setattr("input_pipeline.batches.log.warning", pytest.fail)
    with batches(examples, seed=0, batch_size=1, steps=range(1), threads=1, processes=2) as made:
        assert (next(made)["faces"][0] == stream(examples, 0)[0]["faces"]).all()


def test_data_that_cannot_be_pickled_is_made_by_threads(caplog):
    lock = threading.Lock()
    assert len(made_by(lambda item, rng: {"x": np.array(lock.locked())}, processes=2)) == 7
    assert "cannot go to other processes" in caplog.text and "lock" in caplog.text


def test_a_worker_that_dies_stops_the_run_with_advice():
    with pytest.raises(RunStopped, match="If memory is short"):
        made_by(lambda item, rng: os._exit(9), processes=2)
