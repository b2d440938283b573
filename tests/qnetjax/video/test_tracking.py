from collections import defaultdict

import numpy as np
import pytest

from input_pipeline.faces.crops import crop
from input_pipeline.faces.finder import load_finder
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.faces.self_blends import Filming, real_and_blended, self_blend
from input_pipeline.faces.tracking import RATE, SMALLEST_FACE, follow
from input_pipeline.faces.tracks import UNKNOWN, TrackCache, extract
from input_pipeline.items import Item
from input_pipeline.media.pixels import resize
from input_pipeline.media.video import Frames
from tests.qnetjax.video.scenes import BLUE, GREEN, RED, find_squares, scene
from tests.support import photo


def lefts(frames):
    """Each track's left edges."""
    tracks = defaultdict(list)
    for sighting in follow(((i / RATE, frame) for i, frame in enumerate(frames)), find_squares):
        tracks[sighting.track].append(sighting.face.box.left)
    return list(tracks.values())


@pytest.mark.parametrize("other", [GREEN, RED])
def test_two_people_who_cross_keep_their_tracks(other):
    tracks = lefts(scene((10 + 22 * i, 20, 40, RED), (262 - 22 * i, 62, 40, other)) for i in range(12))
    assert sorted(tracks) == [list(range(10, 274, 22)), list(range(262, 0, -22))]


def test_a_face_that_is_lost_for_a_moment_keeps_its_track():
    here, gone = scene((50, 50, 40, RED), (200, 20, 90, BLUE)), scene((200, 20, 90, BLUE))
    assert lefts([here] * 3 + [gone] * 4 + [here] * 3) == [[200] * 10, [50] * 6]
    assert len(lefts([here] * 3 + [gone] * 15 + [here] * 3)) == 3


def test_a_cut_ends_a_track_even_if_the_next_face_is_in_its_place():
    before, after = scene((50, 50, 40, RED)), scene((50, 50, 40, RED), ground=100)
    after[:, 150:] = 160
    assert lefts([before] * 3 + [after] * 2) == [[50] * 3, [50] * 2]


def skimmed(frames):
    """Each sighting's track, time and box with and without skimming, and how many frames that searched."""
    timed, calls = [(i / RATE, frame) for i, frame in enumerate(frames)], []
    quick = follow(timed, lambda pixels: calls.append(1) or find_squares(pixels), skim=True)
    found = [
        sorted((x.track, x.time, x.face.box) for x in each) for each in (quick, follow(timed, find_squares))
    ]
    return *found, len(calls)


def test_skimming_searches_a_third_of_a_steady_video_and_finds_the_same():
    quick, full, searches = skimmed(
        [scene((10 + 2 * i, 20, 60, RED), (200, 60, 50, BLUE)) for i in range(13)]
    )
    assert quick == full and len(full) == 26 and searches == 5


@pytest.mark.parametrize("change", ["comes", "goes", "hidden", "jumps", "fast", "resized"])
@pytest.mark.parametrize("start", range(1, 5))
def test_skimming_follows_whatever_changes(change, start):
    one, two = scene((50, 50, 40, RED)), scene((50, 50, 40, RED), (200, 60, 50, BLUE))
    rest = {
        "comes": [two] * 3 + [one] * 4,
        "goes": [scene()] * 5,
        "hidden": [scene()] + [one] * 5,
        "jumps": [scene((70, 60, 40, RED))] + [one] * 5,
        "fast": [scene((50 + 3 * i * i, 50, 40, RED)) for i in range(1, 6)],
        "resized": [one.repeat(2, 0).repeat(2, 1)] * 4,
    }[change]
    quick, full, _ = skimmed([one] * start + rest)
    assert [each[:2] for each in quick] == [each[:2] for each in full]
    np.testing.assert_allclose([each[2] for each in quick], [each[2] for each in full], atol=2)


def test_two_real_people_are_two_tracks(real_data, yunet):
    video = real_data / "videos/real/head-pose-face-detection-female-and-male.gif"
    assert {sighting.track for sighting in follow(Frames(video, RATE), load_finder(yunet))} == {1, 2}


def test_track_labels_come_from_the_mask_or_from_being_alone(videos):
    found = extract(Item(videos / "fake/1.mp4", True, videos / "masks/1_mask.mp4"), find_squares)
    red = [found.face(found.rows(track)[-1]).pixels[20, 20, 0] > 170 for track in range(3)]
    assert sum(red) == 1 and found.labels.tolist() == red
    assert extract(Item(videos / "fake/1.mp4", True), find_squares).labels.tolist() == [UNKNOWN] * 3
    assert extract(Item(videos / "fake/1.mp4", True), None).labels.tolist() == [1]
    assert extract(Item(videos / "real/0.mp4"), find_squares).labels.tolist() == [0, 0]


def test_the_cache_decodes_once(videos, tmp_path):
    calls = []
    cache = TrackCache(tmp_path, lambda pixels: calls.append(1) or find_squares(pixels), "squares")
    first, again = (cache(Item(videos / "real/0.mp4")) for _ in range(2))
    assert len(calls) == 4
    np.testing.assert_equal(vars(first), vars(again))
    next(tmp_path.iterdir()).write_bytes(b"PK")
    np.testing.assert_equal(vars(first), vars(cache(Item(videos / "real/0.mp4"))))


@pytest.mark.parametrize("seed", range(6))
def test_a_self_blend_changes_the_face_and_not_what_is_around_it(seed):
    face = crop(photo(), PORTRAIT_FACE, 2)
    real, blended = self_blend(face.pixels, face.frame, np.random.default_rng(seed))
    change, middle = np.abs(real.astype(int) - blended), len(real) // 2
    assert change[middle : middle + 40, middle - 25 : middle + 25].mean() > 2
    assert change[:20].max() <= 1 and change[:, :30].max() <= 1
    assert [
        track.shape for track in real_and_blended([face] * 3, Filming(56), np.random.default_rng(seed))
    ] == [(3, 56, 56, 3)] * 2


def test_a_face_of_32_pixels_is_found_in_an_hd_frame(yunet):
    frame = np.zeros((720, 1280, 3), np.uint8)
    side = round(512 * SMALLEST_FACE / PORTRAIT_FACE.side)
    frame[300 : 300 + side, 900 : 900 + side] = resize(photo(), side, side)
    (found,) = follow([(0.0, frame)], load_finder(yunet))
    assert found.face.box == pytest.approx(
        np.multiply(PORTRAIT_FACE, side / 512) + np.tile([900, 300], 2), abs=6
    )


def test_a_track_ends_where_another_face_takes_its_place():
    frame, other, (left, top, right, bottom) = photo(), photo().copy(), PORTRAIT_FACE
    window = np.s_[top - 15 : bottom + 15, left - 15 : right + 15]
    other[window] = 0.8 * frame[window][::-1]
    frames = [(i / RATE, each) for i, each in enumerate([frame, np.roll(frame, 4, 1), other, other])]
    assert [each.track for each in follow(frames, lambda pixels: [PORTRAIT_FACE])] == [1, 1, 2, 2]
