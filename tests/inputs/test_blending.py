"""Rough and realistic pastes, of one flat colour on another."""

import numpy as np
import pytest
from PIL import Image

from input_pipeline.splices import history
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.sources import Source


@pytest.fixture
def measured(tmp_path, monkeypatch):
    """How far a paste's colour is from its host's, and how many colours each picture has."""
    monkeypatch.setattr(history, "earlier_life", lambda pixels, rng: pixels)
    monkeypatch.setattr(history, "later_life", lambda pixels, size, rng: pixels[: size[1], : size[0]])
    monkeypatch.setattr(history, "log_uniform", lambda rng, low, high: float(np.clip(1, low, high)))
    sources = [Source(tmp_path / f"{name}.png", name) for name in "ab"]
    for source, colour in zip(sources, [(60, 80, 140), (180, 150, 90)], strict=True):
        Image.new("RGB", (200, 200), colour).save(source.path)

    def measure(blending):
        made = [
            Composer(sources, blending=blending).make(0, (96, 96), np.random.default_rng(n))
            for n in range(30)
        ]
        distance = np.mean([np.abs(each.pixels[each.mask].mean(0) - (60, 80, 140)).mean() for each in made])
        return distance, [len(np.unique(each.pixels.reshape(-1, 3), axis=0)) for each in made]

    return measure


def test_a_rough_paste_is_hard_and_off_colour_and_a_realistic_one_is_neither(measured):
    (rough, hard), (mixed, _), (realistic, soft) = map(measured, ("rough", "mixed", "realistic"))
    assert max(hard) <= 4 < np.median(soft)  # the host's colour, and those of up to three pieces
    assert rough > mixed > 1.5 * realistic
