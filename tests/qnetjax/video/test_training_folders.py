import shutil

import qnetjax
from qnetjax.video.data import _open_videos
from tests.qnetjax.video.conftest import TINY_VIDEO


def test_a_mask_among_the_fakes_is_not_trained_on(videos, tmp_path, squares, caplog):
    folder = shutil.copytree(videos, tmp_path / "videos")
    shutil.copy(folder / "fake/0.mp4", folder / "fake/0_mask.mp4")
    data = qnetjax.load_config("ffiw", TINY_VIDEO | {"data.videos": folder}).data
    names = {video.name for part in _open_videos(data, False) for video in part}
    assert "fake/0.mp4" in names and "fake/0_mask.mp4" not in names
    assert "Left out as masks, by their names: 1" in caplog.text
