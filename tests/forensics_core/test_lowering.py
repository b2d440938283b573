"""Steps are lowered for accelerators, with the forms of the layers that those get. Nothing is run.

The lowering has a process of its own, because `pmap` needs two devices and the other tests have one.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import magjax
from benchmarks.accelerator.steps import build_task
from forensics_core import devices
from tests.magjax.baselines.tiny import TINY_LSC, TINY_MANTRA
from tests.magjax.translation import conftest as translation
from tests.qnetjax.quality.conftest import TINY_QNET, write_tree
from tests.qnetjax.video.conftest import TINY_VIDEO
from tests.qnetjax.video.scenes import find_squares, write_videos
from tests.support import TINY, start

CONFIGS = "mag", "modern_to_retro", "cyclegan", "unit", "aggan", "lsc", "mantra", "qnet", "ffiw"
SOUGHT = "stablehlo.convolution", "all_reduce", "bf16"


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


def operations(name, folder):
    """Which of `SOUGHT` the step has under training's `pmap` in bfloat16, and MAG's also alone in float32."""
    folder.mkdir()
    config = magjax.load_config(name, settings(name, folder) | {"batch_size": 4})
    task = build_task(config, "bfloat16")
    state, example = jax.eval_shape(task.init, jax.random.key(0), task.frozen), task.examples.draw(0, 0, 0)
    batch = {key: np.stack([x] * 4) for key, x in example.items()}

    def lowered(step, batch):
        module = jax.export.export(jax.jit(step), platforms=("tpu", "cuda"))(state, task.frozen, batch)
        return [word for word in SOUGHT if word in module.mlir_module()]

    found = [lowered(devices.compile_step(task.step), devices.place_batch(batch))]
    if name == "mag":
        found.append(lowered(devices.on_one_device(build_task(config, "float32").step), batch))
    return found


@pytest.fixture(scope="module")
def lowerings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowering")
    process = start("-m", __name__, folder, JAX_NUM_CPU_DEVICES="2")
    said = process.communicate()[1]
    assert process.returncode == 0, said
    return json.loads((folder / "found.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_a_step_lowers_for_a_tpu_and_a_gpu(name, lowerings):
    assert lowerings[name] == [list(SOUGHT)] + [["stablehlo.convolution"]] * (name == "mag")


if __name__ == "__main__":
    with (
        mock.patch("input_pipeline.faces.finder._cascade", lambda: find_squares),
        mock.patch("forensics_core.fast_cpu.jax.default_backend", lambda: "tpu"),
    ):
        found = {name: operations(name, Path(sys.argv[1], name)) for name in CONFIGS}
    Path(sys.argv[1], "found.json").write_text(json.dumps(found))
