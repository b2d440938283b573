"""Faces that are shown and not judged."""

import numpy as np
import pytest

from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import Box, Profile
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.faces.tracking import flaw, why_not_judged
from input_pipeline.faces.tracks import UNKNOWN, extract
from input_pipeline.items import Item
from input_pipeline.media.images import encode
from input_pipeline.media.pixels import resize
from qnetjax.people import stretches
from tests.support import photo


@pytest.fixture(scope="module")
def face():
    return crop(photo(), PORTRAIT_FACE, 1.3)


def test_a_dark_or_soft_face_is_judged_and_a_smear_is_not(face):
    def through(side):
        return face._replace(pixels=resize(resize(face.pixels, side, side), 150, 150))

    assert flaw(face) is flaw(through(48)) is flaw(face._replace(pixels=face.pixels // 4)) is None
    assert "blurred" in flaw(through(10))


def test_a_small_or_turned_face_is_named_so(face):
    assert "small" in flaw(face._replace(box=Box(0, 0, 31, 31)))
    assert "Turned" in flaw(face._replace(box=Profile(*face.box)))


@pytest.mark.parametrize(
    ("flaws", "seconds", "reason"),
    [
        ([None], 0, None),
        (["small"], 0, "small"),
        ([None] * 2, 9, "Seen too briefly to judge."),
        (["turned"] * 20 + [None] * 3, 9, None),
        (["small", "turned", "turned", None], 9, "turned"),
    ],
)
def test_a_track_needs_three_good_faces_unless_it_is_a_photos(flaws, seconds, reason):
    assert why_not_judged(flaws, seconds) == reason


def test_a_flat_patch_divides_by_nothing(face):
    assert flaw(face._replace(pixels=np.zeros_like(face.pixels))) is None


def test_a_bystander_is_not_labelled_swapped_because_the_other_face_is_turned(tmp_path):
    (path := tmp_path / "fake.png").write_bytes(encode(photo(), "PNG"))
    for other, labels in (Profile(300, 300, 400, 400), [UNKNOWN]), (Box(300, 300, 320, 320), [1]):
        assert (
            extract(Item(path, True), lambda _, other=other: [PORTRAIT_FACE, other]).labels.tolist() == labels
        )


def test_a_stretch_does_not_span_seconds_in_which_the_face_was_not_judged():
    scores = [0.9, None, 0.9] + [None] * 11 + [0.8, 0.8, 0.1, 0.7]
    boxes = [{"time": index / 5, "score": score} for index, score in enumerate(scores)]
    assert [(each["start"], each["end"]) for each in stretches(boxes, 0.1)] == [(0, 0.4), (2.8, 3)]
