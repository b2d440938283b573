import logging

import pytest

import qnetjax
from input_pipeline.media.images import encode
from qnetjax.tasks import TASKS
from tests.qnetjax.video.conftest import TINY_VIDEO, squares, videos  # noqa: F401
from tests.support import photo

SAMPLES = {"data.samples": True, "data.size": 32, "data.validation_examples": 1, "qnet.imagenet": False}


def said(caplog, name, settings):
    """Returns what building a task logs about its loss."""
    config = qnetjax.load_config(name, settings)
    with caplog.at_level(logging.INFO, "magjax"):
        TASKS[config.task].build(config)
    return [line for line in caplog.messages if line.startswith(("Loss terms", "loss."))]


@pytest.mark.parametrize(
    ("changes", "live", "off"),
    [
        ({}, "loss.domain × 1, loss.reversal × 1", ["loss.ranking is off: its weight is 0."]),
        (
            {"loss.domain": 0.0, "loss.ranking": 0.3, "micro_batch_size": 2},
            "loss.ranking × 0.3",
            [
                "loss.domain is off: its weight is 0.",
                "loss.reversal is off: it reverses the gradient of loss.domain, which is off.",
            ],
        ),
        (
            {"loss.ranking": 0.3, "batch_size": 7, "micro_batch_size": 4},
            "loss.domain × 1, loss.reversal × 1",
            ["loss.ranking is off: a device's 7 faces go one to a micro-batch, and so make no pair."],
        ),
    ],
)
def test_qnet_lists_its_terms(caplog, changes, live, off):
    assert said(caplog, "qnet", SAMPLES | changes) == [f"Loss terms: score × 1, {live}.", *off]


@pytest.mark.usefixtures("squares")
@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({}, None),
        ({"data.tracks": 1}, "every bag has one track, which has all the attention"),
        ({"aggregator.without": "attention"}, "aggregator.without leaves the attention out"),
    ],
)
def test_the_detector_lists_its_terms(caplog, videos, changes, why):  # noqa: F811
    live, *off = said(caplog, "ffiw", TINY_VIDEO | {"data.videos": videos} | changes)
    assert live == (
        "Loss terms: loss.video × 1." if why else "Loss terms: loss.entropy × 0.001, loss.video × 1."
    )
    assert off == [*([f"loss.entropy is off: {why}."] if why else []), "loss.track is off: its weight is 0."]


def test_the_entropy_of_cropped_faces_is_off(caplog, tmp_path):
    face = photo()[50:178, 160:288]
    for kind, pixels in ("real", face), ("fake", face // 8 * 8):
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "1.png").write_bytes(encode(pixels, "PNG"))
    lines = said(caplog, "ffiw", TINY_VIDEO | {"data.crops": tmp_path})
    assert "loss.entropy is off: every bag has one track, which has all the attention." in lines
