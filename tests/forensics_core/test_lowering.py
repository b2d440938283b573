"""Steps are lowered for accelerators, with the forms of the layers that those get. Nothing is run."""

import jax
import numpy as np
import pytest

import magjax
from benchmarks.accelerator.steps import build_task
from forensics_core.devices import on_one_device
from tests.magjax.baselines.tiny import TINY_LSC, TINY_MANTRA
from tests.magjax.translation import conftest as translation
from tests.qnetjax.quality.conftest import TINY_QNET, write_tree
from tests.qnetjax.video.conftest import TINY_VIDEO
from tests.qnetjax.video.scenes import find_squares, write_videos
from tests.support import TINY


def settings(name, folder):
    if name in translation.OWN | translation.BASELINES:
        streets = translation.write_streets(folder)
        return translation.tiny(name) | {f"data.{k}": streets / k for k in ("modern", "retro", "class_maps")}
    if name == "lsc":
        return TINY_LSC | {"data.photos": translation.write_streets(folder) / "modern"}
    if name == "mantra":
        return TINY_MANTRA
    if name == "qnet":
        return TINY_QNET | {
            "data.source": write_tree(folder, 1),
            "qnet.backbone": "vgg16",
            "qnet.imagenet": False,
        }
    return TINY_VIDEO | {"data.videos": write_videos(folder, 4)} if name == "ffiw" else TINY


@pytest.mark.parametrize(
    "name", ["mag", "modern_to_retro", "cyclegan", "unit", "aggan", "lsc", "mantra", "qnet", "ffiw"]
)
def test_a_step_lowers_for_a_tpu_and_a_gpu(name, tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    config = magjax.load_config(name, settings(name, tmp_path) | {"batch_size": 4})
    task, rounded = build_task(config, "float32"), build_task(config, "bfloat16")
    state, example = jax.eval_shape(task.init, jax.random.key(0), task.frozen), task.examples.draw(0, 0, 0)
    batch = {key: np.stack([x] * 4) for key, x in example.items()}

    def lowered(step, *arguments):
        return jax.export.export(jax.jit(step), platforms=("tpu", "cuda"))(*arguments).mlir_module()

    alone = lowered(on_one_device(task.step), state, task.frozen, batch)
    assert "stablehlo.convolution" in alone and "all_reduce" not in alone

    mesh = jax.sharding.AbstractMesh((2,), ("batch",), (jax.sharding.AxisType.Auto,))
    whole, split = jax.P(), jax.P("batch")
    step = on_one_device(rounded.step, "batch")
    mapped = jax.shard_map(step, mesh=mesh, in_specs=(whole, whole, split), out_specs=whole, check_vma=False)
    shared = lowered(mapped, state, task.frozen, batch)
    assert "all_reduce" in shared and "bf16" in shared
