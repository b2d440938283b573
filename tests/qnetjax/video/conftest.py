import functools

import pytest

from qnetjax.main import main
from tests.qnetjax.video.scenes import find_squares, write_videos

TINY_VIDEO = {
    "num_steps": 40,
    "batch_size": 4,
    "micro_batch_size": 2,
    "checkpoint_every": 20,
    "threads": 1,
    "data.size": 32,
    "data.tracks": 3,
    "data.frames": 2,
    "data.validation_share": 0.3,
    "data.face_model": "cascade",
    "encoder.kind": "mesonet",
    "aggregator.width": 8,
    "optimiser.learning_rate": 1e-2,
}
RUN = "--config=ffiw", "--config.seed=3"  # with seed 0, rounding decides whether 40 steps learn anything


@pytest.fixture(scope="module")
def squares():
    """`cascade` finds the made-up faces."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("input_pipeline.faces.finder._cascade", lambda: find_squares)
        patch.setenv("QNETJAX_FACE_MODEL", "cascade")
        yield


@pytest.fixture
def refused(refused):
    return functools.partial(refused, main=main)


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("videos"))


@pytest.fixture(scope="session")
def video_flags(videos):
    return [f"--config.{key}={value}" for key, value in (TINY_VIDEO | {"data.videos": videos}).items()]


@pytest.fixture(scope="module")
def video_run(tmp_path_factory, video_flags, squares):
    workdir = tmp_path_factory.mktemp("video_run")
    assert main([*RUN, *video_flags, f"--workdir={workdir}"]) == 0
    return workdir
