"""Rough and realistic pastes, of one flat colour on another."""

import cv2
import numpy as np
import pytest
from PIL import Image

from input_pipeline import augmentations
from input_pipeline.splices.composites import Composer, Extras, healed, painted_out, repasted
from input_pipeline.splices.cutouts import SourcePhoto, sample_photos
from tests.support import photo


@pytest.fixture
def measured(tmp_path, monkeypatch):
    """How far a paste's colour is from its host's, and how many colours each picture has."""
    monkeypatch.setattr(augmentations, "before_splicing", lambda pixels, rng: pixels)
    monkeypatch.setattr(
        augmentations, "after_splicing", lambda pixels, size, rng: pixels[: size[1], : size[0]]
    )
    monkeypatch.setattr(augmentations, "log_uniform", lambda rng, low, high: float(np.clip(1, low, high)))
    sources = [SourcePhoto(tmp_path / f"{name}.png", name) for name in "ab"]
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


def test_healing_takes_the_step_out_of_a_border_and_keeps_the_texture():
    texture = np.random.default_rng(0).integers(-9, 10, (60, 60, 3))
    alpha, under = np.pad(np.ones((40, 40), np.float32), 10), np.full((60, 60, 3), 80, np.uint8)
    inside = healed((170 + texture).astype(np.uint8), alpha, under)[10:50, 10:50]
    assert np.abs(inside - texture[10:50, 10:50] - 80).mean() < 1.5


@pytest.mark.parametrize("seed", range(4))
def test_a_painted_out_region_is_all_that_changes(seed):
    pixels = photo()[:200, 100:300]
    painted, matte = painted_out(pixels, 2000, np.random.default_rng(seed))
    change = np.abs(painted.astype(int) - pixels).max(2)
    assert change[matte == 0].max() <= 1 and change[matte > 0.5].mean() > 3


def test_a_caption_or_a_web_codec_changes_the_picture_and_not_the_mask():
    def made(extras):
        return Composer(sample_photos(), extras=extras).make(0, (96, 96), np.random.default_rng(0))

    for other in made(Extras(captions=1)), made(Extras(web=1)):
        assert (other.mask == made(None).mask).all() and (other.pixels != made(None).pixels).any()


def test_every_edit_marks_a_part_of_the_picture():
    maker = Composer(sample_photos(), extras=Extras(edits=1))
    assert all(0 < maker.make(0, (96, 96), np.random.default_rng(n)).mask.mean() < 1 for n in range(12))


@pytest.mark.parametrize("seed", range(4))
def test_a_repasted_subject_covers_itself_and_nothing_else_changes(seed):
    pixels, subject = photo()[:120, 100:260], np.pad(np.ones((40, 60), np.float32), [(40, 40), (50, 50)])
    classes = 3 * subject.astype(np.uint8)
    pasted, matte = repasted(pixels, subject, 500, np.random.default_rng(seed), classes)
    assert (classes[matte > 0.5] == 3).mean() > 0.95 and not classes[(matte <= 0.5) & (subject == 0)].any()
    change = np.abs(pasted.astype(int) - pixels).max(2)
    assert change[matte == 0].max() <= 1 and change[matte > 0.5].mean() > 3
    assert (matte[subject > 0] > 0.5).mean() > 0.95 and (matte > 0.5).sum() < 1.75 * subject.sum()


def test_shallow_focus_keeps_the_subject_sharp_and_out_of_the_blur():
    subject, rng = np.pad(np.ones((100, 100), np.float32), 100), np.random.default_rng(0)
    pixels = (rng.integers(40, size=(300, 300, 3)) + 200 * subject[..., None]).astype(np.uint8)
    made = augmentations.shallow_focus(pixels, subject, rng)
    assert (made[115:185, 115:185] == pixels[115:185, 115:185]).all()
    assert made[:94].std() < pixels[:94].std() / 3 and made[:94].max() < 40


def test_grain_is_gaussian(monkeypatch):
    monkeypatch.setattr(augmentations, "log_uniform", lambda *_: 5.0)
    for seed in range(4):
        noise = (
            augmentations.grain(np.full((200, 300, 3), 100, np.uint8), np.random.default_rng(seed)) - 100.0
        )
        assert (noise.mean(), noise.std()) == pytest.approx((0, 5), abs=0.1)
        assert (abs(noise) <= 5).mean() == pytest.approx(0.729, abs=0.01)  # within 1.1 σ, before rounding


@pytest.mark.parametrize("rescale", [False, True])
def test_without_rescaling_a_host_is_a_crop_of_its_photo(monkeypatch, rescale):
    monkeypatch.setattr(augmentations, "before_splicing", lambda pixels, rng: pixels)
    monkeypatch.setattr(augmentations, "after_splicing", lambda pixels, size, rng: pixels)
    composer = Composer(sample_photos())
    made = composer.make(0, (64, 48), np.random.default_rng(1), spliced=False, rescale=rescale).pixels
    top, left = np.unravel_index(
        cv2.matchTemplate(photo(), made, cv2.TM_SQDIFF).argmin(), np.subtract((513, 513), made.shape[:2])
    )
    assert np.array_equal(made, photo()[top : top + 48, left : left + 64]) != rescale
