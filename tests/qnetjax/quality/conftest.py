import functools
from pathlib import Path
from unittest import mock

import jax
import pytest

from input_pipeline.faces.generated import sample_faces
from input_pipeline.media.images import encode
from qnetjax import onnx_export, quality_model  # noqa: F401
from qnetjax.main import main

TINY_QNET = {
    "num_steps": 4,
    "batch_size": 4,
    "micro_batch_size": 2,
    "checkpoint_every": 2,
    "log_every": 1,
    "data.size": 42,
    "data.views": 1,
    "qnet.head_width": 8,
    "loss.reversal": 1.0,
    "optimiser.decay_from": 1.0,
}

# These tests run DINOv2 on hundreds of faces. So it is loaded once, and its code is optimised after all.
# `onnx_export` is imported first, since it would otherwise keep the optimised function.
QUICK_DINOV2 = mock.patch.multiple(
    quality_model,
    pretrained_dinov2=functools.cache(lambda read=quality_model.pretrained_dinov2: jax.device_put(read())),
    dinov2_features=jax.jit(
        quality_model.dinov2_features,
        static_argnums=(0, 1),
        compiler_options={"xla_backend_optimization_level": 2},
    ),
)


def write_tree(folder, latents=4):
    """Three generators with six iterations each."""
    faces = sample_faces().where(lambda sample: int(sample.latent) < latents)
    for sample in faces.samples:
        path = Path(folder, f"{sample.name}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(faces.read(sample), "JPEG"))
    return folder


@pytest.fixture(autouse=True)
def quick_dinov2():
    with QUICK_DINOV2:
        yield


@pytest.fixture
def tree(tmp_path):
    return write_tree(tmp_path / "tree")


@pytest.fixture
def refused(refused):
    return functools.partial(refused, main=main)


@pytest.fixture(scope="session")
def qnet_flags(tmp_path_factory, dinov2):
    folder = tmp_path_factory.mktemp("faces")
    settings = TINY_QNET | {"data.source": write_tree(folder / "tree"), "data.data_dir": folder / "tfds"}
    return ["--config=qnet_dino", *(f"--config.{key}={value}" for key, value in settings.items())]


@pytest.fixture(scope="session")
def qnet_run(tmp_path_factory, qnet_flags):
    workdir = tmp_path_factory.mktemp("qnet")
    with QUICK_DINOV2:
        assert main([*qnet_flags, f"--workdir={workdir}"]) == 0
    return workdir
