import json
import shutil
import threading

import numpy as np
import pytest

import qnetjax
from forensics_base.errors import BadFile, UsageError
from forensics_core.exchange.scores import read_scores
from input_pipeline.datasets import prepare_videos
from input_pipeline.faces.tracks import extract
from input_pipeline.items import Item
from input_pipeline.media.images import encode
from qnetjax.main import main
from qnetjax.video_data import open_data
from tests.input_pipeline.datasets.splits import load_split, survey
from tests.qnetjax.video.scenes import RED, film, find_squares, scene

pytestmark = pytest.mark.usefixtures("squares")


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


@pytest.mark.parametrize(("level", "ending"), [("", ""), ("videos", "_mask")])
def test_ffiw(videos, tmp_path, capsys, level, ending):
    root = tmp_path / "download/FFIW10K-v1-release"
    for index, split in enumerate(("train", "train", "val")):
        name = f"{split}/{split}_{index:08}"
        put(videos / f"real/{index}.mp4", root / "source" / level / f"{name}.mp4")
        put(videos / f"fake/{index}.mp4", root / "target" / level / f"{name}.mp4")
        put(videos / f"masks/{index}_mask.mp4", root / "target_mask" / level / f"{name}{ending}.mp4")
    put(videos / "real/3.mp4", tmp_path / "download/FFIW10K-v1-release-test/source/test/test_0.mp4")
    film(root / "source" / level / "train/nobody.mp4", [scene()] * 3)
    (root / "source" / level / "val/broken.mp4").touch()
    assert (
        main(["prepare", "--dataset=ffiw", f"--data={root.parent}", f"--data_dir={tmp_path / 'tfds'}"]) == 1
    )
    assert "broken.mp4" in capsys.readouterr().err

    prepared = qnetjax.prepare_videos("ffiw", None, tmp_path / "tfds")
    assert prepared.counts == {"train": (2, 3), "validation": (1, 1), "test": (0, 1)}
    train = load_split(prepared, "train")
    (_, fake), (nobody, _, _) = train.spliced, train.authentic
    assert len(nobody.labels) == 0
    wanted = extract(Item(videos / "fake/1.mp4", True, videos / "masks/1_mask.mp4"), find_squares)
    np.testing.assert_equal(vars(fake), vars(wanted))


def test_preparing_goes_on_where_it_stopped(videos, tmp_path, monkeypatch):
    for index in range(4):
        put(videos / f"real/{index}.mp4", tmp_path / f"set/source/train/{index}.mp4")
    read, stop = [], {"3"}

    def watched(item, finder, rate):
        if item.path.stem in stop:
            raise KeyboardInterrupt
        read.append(item.path.stem)
        return extract(item, finder)

    monkeypatch.setattr("input_pipeline.faces.tracks.extract", watched)
    with pytest.raises(KeyboardInterrupt):
        qnetjax.prepare_videos("ffiw", tmp_path / "set", tmp_path / "tfds")
    stop.clear()
    prepared = qnetjax.prepare_videos("ffiw", tmp_path / "set", tmp_path / "tfds")
    assert sorted(read) == list("0123") and not any((tmp_path / "tfds").rglob("*.npz"))
    for index, tracks in enumerate(load_split(prepared, "train").authentic):
        wanted = extract(Item(videos / f"real/{index}.mp4"), find_squares)
        np.testing.assert_equal(vars(tracks), vars(wanted))


def test_videos_are_read_side_by_side(videos, tmp_path, monkeypatch):
    for index in range(2):
        put(videos / f"real/{index}.mp4", tmp_path / f"set/source/train/{index}.mp4")
    both = threading.Barrier(2, timeout=30)

    def together(item, finder, rate):
        both.wait()
        return extract(item, finder)

    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("input_pipeline.faces.tracks.extract", together)
    assert qnetjax.prepare_videos("ffiw", tmp_path / "set", tmp_path / "tfds").counts == {"train": (0, 2)}
    folders = {"data.real": tmp_path / "set", "data.data_dir": tmp_path / "cache"}
    folders["data.validation_share"] = 0.0
    assert open_data(qnetjax.load_config("ffiw", folders).data, None, False)[0].count


def test_each_frame_rate_has_its_own_prepared_copy(videos, tmp_path):
    put(videos / "real/0.mp4", tmp_path / "set/source/train/0.mp4")
    usual = prepare_videos("ffiw", tmp_path / "set", tmp_path / "tfds")
    with pytest.raises(UsageError, match="not prepared at 60 frames a second"):
        prepare_videos("ffiw", None, tmp_path / "tfds", rate=60)
    dense = prepare_videos("ffiw", tmp_path / "set", tmp_path / "tfds", rate=60)
    for rate, prepared, faces in (5, usual, 4), (60, dense, 7):
        assert prepare_videos("ffiw", None, tmp_path / "tfds", rate=rate).folder == prepared.folder
        assert len(load_split(prepared, "train").authentic[0].rows(0)) == faces


def test_a_photos_mask_may_be_of_0_and_1_and_a_videos_must_last(tmp_path):
    face = scene((20, 30, 50, RED))
    (tmp_path / "x.png").write_bytes(encode(face, "PNG"))
    (tmp_path / "mask.png").write_bytes(encode((face[..., 0] > 170).astype(np.uint8), "PNG"))
    assert extract(Item(tmp_path / "x.png", True, tmp_path / "mask.png"), find_squares).labels == [1]
    with pytest.raises(BadFile, match=r"mask\.png ends before"):
        extract(Item(film(tmp_path / "x.mp4", [face] * 10), True, tmp_path / "mask.png"), find_squares)


def test_a_long_video_is_thinned_to_evenly_spread_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("input_pipeline.faces.tracks._MOST_FACES", 40)
    found = extract(Item(film(tmp_path / "x.mp4", [scene((20, 30, 50, RED))] * 120, rate=5)), find_squares)
    assert found.times * 5 == pytest.approx([*range(16), *range(64, 80)], abs=0.01)


def test_a_model_of_single_faces_needs_one_that_is_known_to_be_swapped(
    videos, video_flags, tmp_path, refused
):
    for name in "real/0.mp4", "fake/0.mp4":
        put(videos / name, tmp_path / "data" / name)
    flags = f"--config.data.videos={tmp_path / 'data'}", f"--workdir={tmp_path / 'run'}"
    assert "Add masks/" in refused("--config=mesonet", *video_flags, *flags)


def faceforensics_splits(root):
    listing = survey("faceforensics", root)
    return {split: sorted(item.path.stem for item in items) for split, items in listing.splits.items()}


def test_faceforensics_keeps_pairs_together(tmp_path):
    for a in range(0, 40, 2):
        for one, other in (a, a + 1), (a + 1, a):
            for level in ("c23", "c40"):
                put(__file__, tmp_path / f"original_sequences/youtube/{level}/videos/{one:03}.mp4")
                put(
                    __file__,
                    tmp_path / f"manipulated_sequences/Deepfakes/{level}/videos/{one:03}_{other:03}.mp4",
                )
    pairs = [{int(name[:3]) // 2 for name in names} for names in faceforensics_splits(tmp_path).values()]
    assert sorted(map(len, pairs)) == [3, 3, 14]
    (tmp_path / "splits").mkdir()
    (tmp_path / "splits/val.json").write_text(json.dumps([["005", "004"]]))
    assert faceforensics_splits(tmp_path) == {"validation": ["004", "004_005", "005", "005_004"]}


def test_the_real_faceforensics_tree(real_data):
    splits = faceforensics_splits(real_data / "videos/faceforensics")
    assert sorted(splits.values()) == [["004", "004_982"], ["634", "634_660"]]


def test_a_missing_download_gets_its_tree(tmp_path, capsys):
    assert main(["--config=ffiw", f"--workdir={tmp_path}", f"--config.data.data_dir={tmp_path}"]) == 2
    said = capsys.readouterr().err
    assert all(words in said for words in ("target_mask", "github.com/tfzhou/FFIW", "--config.data.videos"))


NAMES = ["real/a.mp4", "fake/a.mp4", "fake/é, b.mp4"]


@pytest.mark.parametrize(
    "text",
    [
        'path,score\nreal/a.mp4,0.25\n"fake/é, b.mp4",1\n',
        'path,score\nreal/a.mp4,0.25\n"fake/e\u0301, b.mp4",1\n',
        "\ufeff\r\nScore ;PATH;note\r\n0,25;C:\\data\\real\\a.mp4;x\r\n;;\r\n1;é, b.mp4;\r\n0;other.mp4;\r\n",
    ],
)
def test_scores_as_a_spreadsheet_saves_them(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode())
    assert read_scores(tmp_path / "x.csv", NAMES) == {"real/a.mp4": 0.25, "fake/é, b.mp4": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"path,score\na.mp4,1", "several videos"),
        (b"path,score\nreal/a.mp4,0,25", "3 cells under 2"),
        (b"path,score\nreal/a.mp4,25%", "from 0 to 1"),
        (b"path,score\nreal/a.mp4,nan", "from 0 to 1"),
        (b"path,score\nreal/a.mp4,1\nreal/a.mp4,0", "twice"),
        (b"id,score\nreal/a.mp4,1", "columns path, score"),
        (b"path,score\n\xe9,1", "UTF-8"),
        (b"path,score\nx.mp4,1", "none of the videos"),
    ],
)
def test_unclear_scores_are_refused(tmp_path, content, cause):
    (tmp_path / "x.csv").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_scores(tmp_path / "x.csv", NAMES)
