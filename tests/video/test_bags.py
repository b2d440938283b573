"""What a model is shown of a video, in training and in detection."""

from types import SimpleNamespace

import numpy as np
import pytest

import qnetjax
from input_pipeline.entries import Entry
from input_pipeline.faces.tracks import extract
from input_pipeline.faces.video_sets import Video
from qnetjax.video import bags
from qnetjax.video.data import open_data
from qnetjax.video.model import Evidence, VideoModel, read_model
from tests.support import ROOT
from tests.video.scenes import BLUE, GREEN, RED, film, find_squares, scene


def test_a_fake_bag_keeps_its_swapped_track_though_it_is_the_shortest(tmp_path):
    crowd, swapped = [(10, 10, 40, GREEN), (100, 10, 40, BLUE), (200, 10, 40, GREEN)], (100, 90, 40)
    clip = film(tmp_path / "x.mp4", [scene(*crowd, *[(*swapped, RED)] * (i < 3)) for i in range(8)], 5)
    mask = film(tmp_path / "mask.mp4", [scene((*swapped, (255,) * 3))] * 8, 5)
    found = extract(Entry(clip, True, mask), find_squares)
    made = bags.from_videos([Video("x", True, lambda: found)], bags.Shape(32, 2, 2, False))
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


def test_a_higher_rate_fills_in_the_same_tracks_and_searches_no_more(tmp_path):
    frames = [scene((20 + 2 * i, 30, 50, RED), *[(200, 30, 50, BLUE)] * (i != 10)) for i in range(21)]
    entry, searches = Entry(film(tmp_path / "x.mp4", frames, 25)), []
    usual = extract(entry, find_squares)
    dense = extract(entry, lambda pixels: searches.append(1) or find_squares(pixels), 60)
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
        SimpleNamespace(window=2, over_windows=how, pool=np.max, decide=lambda ys: (None, list(ys)))
    )
    for face, between in (9, []), (2, [1, 0]), (3, []):
        evidence.add(face, between)
    assert evidence.y() == pytest.approx(wanted)
    assert evidence.scores == [9, 2, 3]


def test_the_papers_config_takes_the_maximum_and_an_export_of_release_1_the_mean(video_run):
    old = ROOT / "tests/promises/release_1/exports/video"
    assert [VideoModel(read_model(model)).over_windows for model in (video_run, old)] == ["max", "mean"]
