"""What a model is shown of a video, in training and in detection."""

from types import SimpleNamespace

import numpy as np
import pytest

import qnetjax
from input_pipeline.faces.tracks import extract
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.images import encode
from qnetjax import video_data
from qnetjax.video_data import open_data
from qnetjax.video_model import Evidence
from tests.qnetjax.video.scenes import BLUE, GREEN, RED, film, find_squares, scene
from tests.support import photo


def test_a_fake_bag_keeps_its_swapped_track_though_it_is_the_shortest(tmp_path):
    crowd, swapped = [(10, 10, 40, GREEN), (100, 10, 40, BLUE), (200, 10, 40, GREEN)], (100, 90, 40)
    clip = film(tmp_path / "x.mp4", [scene(*crowd, *[(*swapped, RED)] * (i < 3)) for i in range(8)], 5)
    mask = film(tmp_path / "mask.mp4", [scene((*swapped, (255,) * 3))] * 8, 5)
    found = extract(Item(clip, True, mask), find_squares)
    made = video_data.from_videos(
        ItemSet([Item(clip, True)], lambda _: found), video_data.BagShape(32, 2, 2, False)
    )
    others = set()
    for seed in range(12):
        bag = made.make(0, np.random.default_rng(seed))
        colours = [track[0, 16, 16].argmax() for track in bag.tracks]
        assert (bag.track_labels, colours[0]) == ([1, 0], 0)
        others.add(colours[1])
    assert others == {1, 2}


@pytest.mark.usefixtures("squares")
def test_a_crowded_fake_without_a_mask_is_told_the_room_that_it_needs(videos, tmp_path, caplog):
    for kind in "real", "fake":
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "1.mp4").write_bytes((videos / kind / "1.mp4").read_bytes())
    config = qnetjax.load_config("ffiw", {"data.videos": tmp_path, "data.tracks": 2})
    open_data(config.data, None, False)
    assert "--config.data.tracks=3" in caplog.text


def test_tsn_takes_a_frame_from_each_third_and_c3d_a_run():
    def drawn(name):
        data = qnetjax.load_config(name).data
        shape = video_data.BagShape(data.size, data.tracks, data.frames, data.segments)
        return np.array([shape.choose(np.arange(30), np.random.default_rng(seed)) for seed in range(9)])

    assert (drawn("tsn") // 10 == [0, 1, 2]).all() and np.ptp(np.diff(drawn("tsn"))) > 0
    assert drawn("c3d").shape == (9, 16) and (np.diff(drawn("c3d")) == 1).all()


def test_padding_loops_each_track_by_itself():
    bag = video_data.Bag([np.array([[1], [2]]), np.array([[7]])], [0, 1], True)
    example = video_data.padded(video_data.Bags(1, lambda *_: bag), video_data.BagShape(0, 3, 3, False)).make(
        0, None
    )
    assert example["faces"][..., 0].tolist() == [[1, 2, 1], [7, 7, 7], [1, 2, 1]]
    assert (example["seen"].sum(1).tolist(), example["track_labels"].tolist()) == ([2, 1, 0], [0, 1, -1])


@pytest.mark.usefixtures("squares")
def test_fwa_trains_on_real_faces_alone_and_validates_on_the_swaps(videos):
    def red(examples):
        made = [examples.draw(item, 0, item) for item in range(examples.count)]
        return [example["faces"][:, 0, 16, 16].argmax(1).min() == 0 for example in made], made

    data = qnetjax.load_config("fwa", {"data.videos": videos, "data.size": 32}).data
    (training, twins), (validation, held) = map(red, open_data(data, None, True))
    assert not any(training) and all(each["track_labels"].tolist() == [0, 1] for each in twins)
    assert any(validation) and validation == [each["label"] for each in held]


def test_a_higher_rate_fills_in_the_same_tracks_and_searches_no_more(tmp_path):
    frames = [scene((20 + 2 * i, 30, 50, RED), *[(200, 30, 50, BLUE)] * (i != 10)) for i in range(21)]
    item, searches = Item(film(tmp_path / "x.mp4", frames, 25)), []
    usual = extract(item, find_squares)
    dense = extract(item, lambda pixels: searches.append(1) or find_squares(pixels), 60)
    assert len(searches) == 5
    assert dense.boxes[dense.rows(0), 0] == pytest.approx(range(20, 62, 2), abs=1)
    assert dense.times[dense.rows(1)] * 25 == pytest.approx([*range(6), *range(15, 21)], abs=0.01)
    for track in range(2):
        np.testing.assert_equal(
            [dense.face(row) for row in dense.rows(track, 5)], [usual.face(row) for row in usual.rows(track)]
        )


@pytest.mark.parametrize(("how", "wanted"), [("max", 9), ("mean", (2 * 9 + 2 * 2 + 3) / 5)])
def test_a_track_is_pooled_over_its_windows(how, wanted):
    evidence = Evidence(
        SimpleNamespace(
            window=2, skims=False, over_windows=how, pool=np.max, decide=lambda ys: (None, list(ys), None)
        )
    )
    for face, between in (9, []), (2, [1, 0]), (3, []):
        evidence.add(face, between)
    assert evidence.y() == pytest.approx(wanted)
    assert evidence.scores == [9, 2, 3]


def test_pairs_that_stand_in_for_the_validation_are_mixed_too(tmp_path):
    face = photo()[50:178, 160:288]
    for kind, pixels in ("real", face), ("fake", face // 8 * 8):
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "1.png").write_bytes(encode(pixels, "PNG"))
    settings = {"data.crops": tmp_path, "data.paired": True, "data.size": 32, "data.frames": 1}
    config = qnetjax.load_config("ffiw", settings | {"data.data_dir": tmp_path / "cache"})
    for examples in open_data(config.data, None, False):
        assert {float(examples.draw(0, 0, index)["label"]) for index in range(8)} == {0, 1}


def test_a_face_is_decoded_once_and_a_varied_track_moves_as_one(tmp_path, monkeypatch):
    clip = film(tmp_path / "x.mp4", [scene((20, 30, 50, RED))] * 3, 5)
    found, loads = extract(Item(clip), find_squares), []
    videos = ItemSet([Item(clip)], lambda _: loads.append(1) or found)
    bags = video_data.from_videos(videos, video_data.BagShape(32, 1, 3, False, varied_share=1))
    tracks = np.array([bags.make(0, np.random.default_rng(seed)).tracks[0] for seed in range(6)], float)
    assert len(loads) == 2  # once to list the tracks, and once for the faces
    assert np.ptp(tracks, axis=1).mean() < 1 and np.ptp(tracks, axis=0).mean() > 20

    monkeypatch.setattr("qnetjax.video_caches._MEMORY", 0)
    bags = video_data.from_videos(videos, video_data.BagShape(32, 1, 3, False, varied_share=1))
    np.testing.assert_equal(
        [bags.make(0, np.random.default_rng(seed)).tracks[0] for seed in range(6)], tracks
    )
    assert len(loads) == 2 + 7


def test_a_frozen_encoder_sees_whole_tracks_once_and_every_bag_of_features_is_new(tmp_path):
    """The left of a face tells its time, and the right whether it is swapped."""

    def face(time, swapped):
        pixels = photo()[50:178, 160:288].copy()
        pixels[96:, :64], pixels[96:, 64:] = 20 * time, 250 * swapped
        return pixels

    def encode(faces, gain=1):
        seen.append(len(faces))
        return gain * faces[:, -2, [4, -4], 1].astype(np.float32)

    for kind in "real", "fake":
        film(tmp_path / kind / "1.mp4", [face(time, kind == "fake") for time in range(12)], 5)
    settings = {
        "data.crops": tmp_path,
        "data.size": 32,
        "data.frames": 4,
        "data.data_dir": tmp_path / "cache",
    }
    data, seen = qnetjax.load_config("ffiw", settings).data, []
    training, _ = open_data(data, encode, False)
    times = [np.round(training.draw(0, 0, index)["faces"][0, :, 0] / 20) for index in range(60)]
    assert (np.diff(times) == 1).all() and {own[0] for own in times} == set(range(9))
    assert seen.count(12) == 2

    open_data(data, encode, False)
    assert seen.count(12) == 2
    min((tmp_path / "cache/face_features").iterdir()).write_bytes(b"damaged")
    open_data(data, encode, False)
    open_data(data, lambda faces: encode(faces, gain=2), False)
    assert seen.count(12) == 2 + 1 + 2


def test_fakes_in_bags_of_features_are_swapped_in_one_stretch_of_a_quarter_or_more():
    times = np.arange(8)[:, None]
    twins = video_data.Bags(1, lambda *_: video_data.Bag([times, times + 100], [0, 1], True), twins=True)
    bags = video_data.mixed(twins, video_data.BagShape(0, 3, 8, False, whole=True))
    lengths = set()
    for seed in range(300):
        bag = bags.make(0, np.random.default_rng(seed))
        assert [int(track.max() >= 100) for track in bag.tracks] == bag.track_labels
        first = bag.tracks[0].ravel()
        assert (first % 100 == np.arange(len(first))).all()
        if bag.fake and len(first) == 8:
            swapped = np.flatnonzero(first >= 100)
            assert (np.diff(swapped) == 1).all()
            lengths.add(len(swapped))
    assert lengths == set(range(2, 9))
