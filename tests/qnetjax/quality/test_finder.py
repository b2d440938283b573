import cv2
import numpy as np
import pytest

from forensics_base.errors import UsageError
from input_pipeline.faces.crops import crop, faces_in
from input_pipeline.faces.finder import VARIABLE, Box, Doubtful, coarser, finder_or_cascade, load_finder
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.media.images import read_upright
from tests.support import photo


def assert_is_the_portraits_face(boxes, scale=1):
    (box,) = boxes
    assert np.abs(np.array(box) / scale - PORTRAIT_FACE).max() < 20


def test_the_variable_chooses_the_cascade(monkeypatch):
    monkeypatch.setenv(VARIABLE, "cascade")
    find = load_finder()
    assert_is_the_portraits_face(find(photo()))
    assert find(np.zeros((100, 100, 3), np.uint8)) == find(np.zeros((1, 900, 3), np.uint8)) == []


@pytest.mark.parametrize("scale", [0.25, 1, 8])
def test_yunet_finds_a_face_once_at_any_size(yunet, scale):
    assert_is_the_portraits_face(load_finder(yunet)(cv2.resize(photo(), None, fx=scale, fy=scale)), scale)


def test_yunet_doubts_a_shoe_and_not_a_portrait(yunet, real_data):
    find, shoes = load_finder(yunet), read_upright(real_data / "real_or_generated/generated/nature_35.jpg")
    assert [type(box) for pixels in (photo(), shoes) for box in coarser(find)(pixels)] == [Box, Doubtful]


def test_yunet_finds_everyone_in_a_group_and_nobody_in_a_sliver(yunet, real_data):
    find = load_finder(yunet)
    sides = [box.side for box in find(read_upright(real_data / "faces/group.jpg"))]
    assert len(sides) == 6
    assert sides == sorted(sides, reverse=True)
    assert find(np.zeros((1, 5000, 3), np.uint8)) == []


def test_without_the_hub_the_error_names_both_other_ways(monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UsageError, match=r"--face_model=FILE.*QNETJAX_FACE_MODEL.*cascade"):
        load_finder()
    finder, fell_back = finder_or_cascade(None)
    assert fell_back
    assert_is_the_portraits_face(finder(photo()))
    monkeypatch.setenv(VARIABLE, "missing.onnx")
    with pytest.raises(UsageError, match="no face model"):  # a finder that was named is never replaced
        finder_or_cascade(None)


def test_a_wrong_file_is_named(tmp_path):
    with pytest.raises(UsageError, match="no face model"):
        load_finder(tmp_path / "x.onnx")
    (tmp_path / "x.onnx").write_text("<html>")
    with pytest.raises(UsageError, match=r"x\.onnx is damaged"):
        load_finder(tmp_path / "x.onnx")


def test_crops_are_square_and_stay_within_the_picture():
    pixels = np.arange(60 * 100).reshape(60, 100, 1)
    (face,) = faces_in(pixels, lambda _: [Box(42, 20, 58, 40)])
    np.testing.assert_array_equal(face.pixels, pixels[15:45, 35:65])
    np.testing.assert_array_equal(crop(pixels, Box(90, 0, 100, 10), 2).pixels, pixels[:20, 80:])
    np.testing.assert_array_equal(faces_in(pixels, None)[0].pixels, pixels[:, 20:80])
