import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from input_pipeline.media.images import palette_png
from input_pipeline.media.pixels import resize
from magjax.calibration import map_line, score_line
from magjax.checks import flagged_regions
from magjax.detectors import Views
from magjax.overlays import overlay, to_grey

VIEWS = Views((56, 112), 28, keep_shape=True, mirror=True)


def test_any_size_needs_one_of_three_shapes_a_side():
    shapes = set()

    def predict(view):
        shapes.add(view.shape[:2])
        return np.ones(view.shape[:2], np.float32)

    for size in [(1, 1), (37, 51), (3000, 2), *np.random.default_rng(0).integers(20, 500, (60, 2))]:
        np.testing.assert_allclose(VIEWS.average(predict, np.zeros((*size, 3), np.uint8)), 1, atol=1e-5)
    assert shapes == {(56, 56), (56, 84), (84, 56), (112, 112), (112, 168), (168, 112)}


@pytest.mark.parametrize("size", [(150, 1200), (1200, 150), (100, 140)])
def test_each_part_of_the_picture_comes_back_in_its_place(size):
    ramp = np.add.outer(np.linspace(0, 100, size[0]), np.linspace(0, 150, size[1]))
    found = VIEWS.average(
        lambda view: view[..., 0].astype(np.float32), np.dstack([ramp] * 3).astype(np.uint8)
    )
    np.testing.assert_allclose(resize(found, *size), ramp, atol=3)


def test_windows_that_disagree_leave_no_seam():
    answers = iter([0, 1] * 20)
    views = Views((56,), 28, keep_shape=True, mirror=False)
    found = views.average(lambda v: np.full(v.shape[:2], next(answers), "f4"), np.zeros((150, 1200, 3), "u1"))
    assert np.ptp(found) > 0.99 and np.abs(np.diff(found)).max() < 0.1


def test_regions_by_hand():
    map = np.full((100, 200), 0.5, np.float32)
    map[10:30, 50:100], map[60:90, :100], map[99, 199] = 0.501, 1, 1
    wanted = [{"box": [0, 60, 100, 90], "area": 0.15}, {"box": [50, 10, 100, 30], "area": 0.05}]
    assert flagged_regions(to_grey(map)) == wanted


def test_calibration_recovers_known_lines():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 40_000)
    truths = rng.random(len(logits)) < 1 / (1 + np.exp(-(0.5 * logits + 1)))
    assert map_line(logits, truths) == pytest.approx((0.5, 1), abs=0.05)
    slope, offset = score_line(rng.normal(0, 1, 5000), rng.normal(2, 1, 5000), false_alarms=0.05)
    assert (slope, -offset / slope) == pytest.approx((2, 1.645), abs=0.1)
    slope, offset = score_line(rng.normal(0, 1, 50_000), rng.normal(2, 1, 5000), false_alarms=0.01)
    assert -offset / slope == pytest.approx(2.326, abs=0.05)


@pytest.mark.parametrize("share", [0, 5, "nan"])
def test_a_false_alarm_rate_must_be_a_share(share, refused, tmp_path):
    assert "is a share" in refused(
        "export", "--model=shipped", f"--out={tmp_path}", f"--false_alarms={share}"
    )


def test_a_false_alarm_rate_is_not_ignored_without_calibration(refused, tmp_path):
    assert "needs --calibrate" in refused(
        "export", "--model=shipped", f"--out={tmp_path}", "--false_alarms=0.1"
    )


def test_smoothing_is_a_gaussian_of_a_share_of_the_short_side():
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    found = Views([64], 4, True, False, smoothing=0.05).average(
        lambda view: view[..., 0] / np.float32(255), pixels
    )
    np.testing.assert_allclose(found, gaussian_filter(pixels[..., 0] / 255, 3.2, mode="mirror"), atol=1e-3)


def test_an_overlay_is_clear_at_0_yellow_under_the_threshold_and_red_from_it():
    png = palette_png(*overlay(np.array([[0, 127, 128]], np.uint8)))
    clear, doubt, flagged = np.array(Image.open(io.BytesIO(png)).convert("RGBA"))[0].tolist()
    assert clear[3] == 0 and doubt == [255, 192, 0, 158] and flagged == [255, 70, 30, 220]
