"""Celeb-DF v2."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from forensics_base.errors import UsageError
from input_pipeline.datasets import VIDEOS
from input_pipeline.datasets.listing import Listing, split_by_group, without_copies
from input_pipeline.datasets.records import MP4, VideoBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under

_FAKE = {"Celeb-real": False, "YouTube-real": False, "Celeb-synthesis": True}
_LIST = "List_of_testing_videos.txt"


@VIDEOS.register("celebdf")
class Celebdf(VideoBuilder):
    """The face tracks of interviews, and of copies with another celebrity's face."""

    TITLE = "Celeb-DF v2"
    HOMEPAGE = "https://github.com/yuezunli/celeb-deepfakeforensics"
    CITATION = """@inproceedings{li2020celeb,
  title = {Celeb-{DF}: A Large-scale Challenging Dataset for {DeepFake} Forensics},
  author = {Li, Yuezun and Yang, Xin and Sun, Pu and Qi, Honggang and Lyu, Siwei},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition},
  year = {2020}
}"""
    MARKERS = tuple(f"{folder}/*.mp4" for folder in _FAKE)
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      Celeb-real/id0_0000.mp4
      YouTube-real/00000.mp4
      Celeb-synthesis/id0_id16_0000.mp4
      {_LIST}
    Ask for it as {HOMEPAGE} describes."""

    def list_items(self, root: Path) -> Listing:
        items = {
            (folder, path.name): Item(path, fake)
            for folder, fake in _FAKE.items()
            for path in without_copies(files_under(root / folder, MP4))
        }
        test = []
        for (folder, name), fake in _read_test_list(root / _LIST).items():
            path = root / folder / name
            absent = Item(path, fake, fault=f"{path} is in {_LIST}, but not in the download.")
            item = items.pop((folder, name), absent)
            if item.forged != fake:
                item = replace(item, fault=f"{item.path} has the other label in {_LIST}, where 1 is real.")
            test.append(item)
        # id0_id16_0000 is the clip id0_0000 with the face of id16.
        clips = {item: re.sub(r"_id\d+_", "_", item.path.stem) for item in items.values()}
        if test:
            note = "Validation is our own tenth of the training clips"
        else:
            note = f"Without {_LIST} the split is our own, by clip"
        splits = {"test": test} | split_by_group(clips, with_test=not test)
        return Listing(root, splits, notes=(f"{note}; a person may appear in several splits.",))


def _read_test_list(path: Path) -> dict[tuple[str, str], bool]:
    """Returns whether each test video, by its folder and name, is fake."""
    listed = {}
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        if match := re.fullmatch(r"\s*([01])\s+(.+?)\s*", line):
            video = PureWindowsPath(match[2])  # which splits at either kind of slash
            listed[video.parent.name, video.name] = match[1] == "0"
        elif line.strip():
            raise UsageError(f"{path}, line {number}, is not like: 1 Celeb-real/id0_0000.mp4")
    return listed
