from pathlib import Path

import numpy as np
import pytest

from forensics_core.config import load_config
from input_pipeline.media.files import files_under
from input_pipeline.splices.folders import open_folders
from tests.commands.test_detect import save


def test_linked_folders_are_read_once(tmp_path):
    for name in "in/a/1.png", "elsewhere/2.png", "beside.png":
        save(tmp_path / name)
    links = {"in/linked": "elsewhere", "in/0": "in/a", "in/up": "", "elsewhere/back": "in"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert files_under(tmp_path / "in") == [tmp_path / "in/a/1.png", tmp_path / "in/linked/2.png"]


def test_an_image_within_the_masks_folder_is_not_its_own_mask(tmp_path):
    for name in "images/a.png", "images/b.png", "a.png":
        save(tmp_path / name, np.eye(8, dtype=bool))
    found = open_folders(tmp_path / "images", tmp_path)
    assert (found.names, found.skipped_names) == (["a.png"], ["b.png"])


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("Photos (1)", ("Photos (1)",)),
        ("[2020] trip,the boys'", ("[2020] trip", "the boys'")),
        ("('a', 'b')", ("a", "b")),
        (Path("a,b"), ("a,b",)),
        ([Path("a"), "b"], ("a", "b")),
    ],
)
def test_folders_in_a_config_keep_their_names(given, wanted):
    data = load_config("mag", {"data.photos": given, "data.images": Path("x")}).data
    assert (data.photos, data.images) == (wanted, "x")
