"""Celeb-DF v2."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from forensics_base.errors import UsageError
from input_pipeline.builders.dataset import Request
from input_pipeline.builders.grouping import split_by_group
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import once
from input_pipeline.builders.videos import MP4, video_set
from input_pipeline.entries import Entry
from input_pipeline.media.files import files_under

_FAKE = {"Celeb-real": False, "YouTube-real": False, "Celeb-synthesis": True}
_LIST = "List_of_testing_videos.txt"


@video_set(
    "celebdf",
    title="Celeb-DF v2",
    markers=tuple(f"{folder}/*.mp4" for folder in _FAKE),
    tree=f"""
        Celeb-real/id0_0000.mp4
        YouTube-real/00000.mp4
        Celeb-synthesis/id0_id16_0000.mp4
        {_LIST}
    """,
    origin="Ask for it as https://github.com/yuezunli/celeb-deepfakeforensics describes.",
    description="The face tracks of interviews, and of copies with another celebrity's face.",
    homepage="https://github.com/yuezunli/celeb-deepfakeforensics",
    citation="""@inproceedings{li2020celeb,
  title = {Celeb-{DF}: A Large-scale Challenging Dataset for {DeepFake} Forensics},
  author = {Li, Yuezun and Yang, Xin and Sun, Pu and Qi, Honggang and Lyu, Siwei},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition},
  year = {2020}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    entries = {
        (folder, path.name): Entry(path, fake)
        for folder, fake in _FAKE.items()
        for path in once(files_under(root / folder, MP4))
    }
    test = []
    for (folder, name), fake in _listed(root / _LIST).items():
        path = root / folder / name
        absent = Entry(path, fake, fault=f"{path} is in {_LIST}, but not in the download.")
        entry = entries.pop((folder, name), absent)
        if entry.spliced != fake:
            entry = replace(entry, fault=f"{entry.image} has the other label in {_LIST}, where 1 is real.")
        test.append(entry)
    # id0_id16_0000 is the clip id0_0000 with the face of id16.
    clips = {entry: re.sub(r"_id\d+_", "_", entry.image.stem) for entry in entries.values()}
    own = (
        "Validation is our own tenth of the training clips"
        if test
        else f"Without {_LIST} the split is our own, by clip"
    )
    splits = {"test": test} | split_by_group(clips, with_test=not test)
    return Plan(root, splits, notes=(f"{own}; a person may appear in several splits.",))


def _listed(path: Path) -> dict[tuple[str, str], bool]:
    """Whether each test video, by its folder and name, is fake."""
    listed = {}
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        if match := re.fullmatch(r"\s*([01])\s+(.+?)\s*", line):
            video = PureWindowsPath(match[2])  # which splits at either kind of slash
            listed[video.parent.name, video.name] = match[1] == "0"
        elif line.strip():
            raise UsageError(f"{path}, line {number}, is not like: 1 Celeb-real/id0_0000.mp4")
    return listed
