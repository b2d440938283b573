"""Nothing but the swap may tell a real face from its fake."""

from unittest import mock

import av
import numpy as np
import pytest

from forensics_base.errors import UsageError
from input_pipeline.augmentations import web_codec
from input_pipeline.faces.crops import crop, tightened
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.faces.self_blends import Filming, video_codec
from input_pipeline.faces.tracks import extract
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.images import encode
from qnetjax import video_data
from tests.support import photo


@pytest.fixture(scope="module")
def face():
    return crop(photo(), PORTRAIT_FACE, 1.3)


@pytest.mark.parametrize("seed", range(8))
def test_twins_get_the_same_framing_and_codec(face, seed):
    film = Filming(56, 1.1, codecs=True)
    real, fake = film.twins([[film.working(face)] * 2] * 2, np.random.default_rng(seed))
    assert real.shape == (2, 56, 56, 3) and (real == fake).all()


@pytest.mark.parametrize("codec", [web_codec, video_codec])
@pytest.mark.parametrize("seed", range(3))
def test_a_codec_changes_a_face_a_little(face, codec, seed):
    pixels = face.pixels[:100, :100]
    assert 0.5 < np.abs(codec(pixels, np.random.default_rng(seed)).astype(int) - pixels).mean() < 9


def test_webm_adds_vp8_and_vp9_to_the_codecs(face, monkeypatch):
    used, create = set(), av.CodecContext.create
    monkeypatch.setattr(
        av, "CodecContext", mock.Mock(create=lambda name, mode: used.add(name) or create(name, mode))
    )
    pixels = face.pixels[:64, :64]
    for seed in range(12):
        changed = video_codec(pixels, np.random.default_rng(seed), webm=True)
        assert 0.5 < np.abs(changed.astype(int) - pixels).mean() < 9
    assert used >= {"h264", "hevc", "vp8", "vp9"}


def test_a_tightened_crop_is_the_one_cut_with_that_margin(face):
    np.testing.assert_equal(tightened(face, 1.1).pixels, crop(photo(), PORTRAIT_FACE, 1.1).pixels)
    assert tightened(face, 1.3) is face


def cropped(items):
    return ItemSet(items, lambda item: extract(item, None))


@pytest.fixture
def real_and_fakes(tmp_path):
    def video(name, pixels, fake):
        (path := tmp_path / f"{name}.png").write_bytes(encode(pixels, "PNG"))
        return Item(path, fake, name=name)

    people = [photo()[top : top + 128, 160:288] for top in (50, 200, 350)]
    real = [video(f"real{n}", pixels, False) for n, pixels in enumerate(people)]
    return real, [video(f"fake{n}", people[n] // 8 * 8, True) for n in (2, 0)]


def test_a_swap_whose_original_is_missing_is_named(real_and_fakes, caplog):
    real, fakes = real_and_fakes
    assert (
        video_data.beside_originals(cropped(real[1:] + fakes), video_data.BagShape(32, 2, 1, False)).count
        == 2
    )
    assert "1 of 2, such as fake0." in caplog.text


def test_a_swap_comes_beside_its_own_original(real_and_fakes, caplog):
    real, fakes = real_and_fakes
    made = video_data.beside_originals(cropped(real + fakes), shape := video_data.BagShape(32, 2, 1, False))
    for item in range(2):
        bag = made.make(item, np.random.default_rng(item))
        assert bag.track_labels == [0, 1] and 0 < np.abs(bag.tracks[0].astype(int) - bag.tracks[1]).mean() < 8
    assert not caplog.text
    with pytest.raises(UsageError, match="needs real faces"):
        video_data.beside_originals(cropped(fakes), shape)
