"""FaceForensics++."""

import json
import re
from collections import defaultdict
from pathlib import Path

from forensics_base.errors import UsageError
from input_pipeline.builders.dataset import Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import by_stem, subfolders, undoubled
from input_pipeline.builders.videos import MP4, SPLITS, video_set
from input_pipeline.entries import Entry
from input_pipeline.media.files import files_under, held_out


@video_set(
    "faceforensics",
    title="FaceForensics++",
    markers=("original_sequences/youtube/*/videos",),
    tree="""
        original_sequences/youtube/c23/videos/004.mp4
        manipulated_sequences/<method>/c23/videos/004_982.mp4
        splits/{train,val,test}.json   (from its repository)
    """,
    origin="Ask for it as https://github.com/ondyari/FaceForensics describes.",
    description="The face tracks of FaceForensics++, with all its manipulation methods.",
    homepage="https://github.com/ondyari/FaceForensics",
    citation="""@inproceedings{roessler2019faceforensics,
  title = {Face{F}orensics++: Learning to Detect Manipulated Facial Images},
  author = {Rössler, A. and Cozzolino, D. and Verdoliva, L. and Riess, C. and Thies, J. and Nießner, M.},
  booktitle = {International Conference on Computer Vision},
  year = {2019}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    reals, methods = (undoubled(root / f"{kind}_sequences") for kind in ("original", "manipulated"))
    levels = sorted(path.parent.name for path in reals.glob("youtube/*/videos"))
    level = "c23" if "c23" in levels else levels[0]
    entries = [Entry(path) for path in by_stem(reals / "youtube" / level, MP4).values()]
    for method in map(undoubled, subfolders(methods)):
        masks, fakes = by_stem(method / "masks", MP4), by_stem(method / level, MP4)
        entries += [
            Entry(p, True, masks.get(stem)) for stem, p in fakes.items() if re.fullmatch(r"\d+_\d+", stem)
        ]
    actors, others = [], []
    for path in files_under(root, MP4):
        if {"actors", "DeepFakeDetection"}.intersection(parts := path.relative_to(root).parts):
            actors.append(Entry(path))
        elif ({"raw", "c23", "c40", *levels} - {level}).intersection(parts):
            others.append(Entry(path))

    notes = []
    homes = _official_splits(root)
    if not homes:
        homes = _own_splits([entry.image.stem.split("_") for entry in entries])
        notes.append("Without splits/{train,val,test}.json the split is our own, by pair of videos.")
    splits = defaultdict(list)
    for entry in entries:
        splits[homes.get(entry.image.stem.split("_")[0], "")].append(entry)
    left_out = {
        f"Videos left out for being at another compression level than {level}: {{}}.": others,
        "Videos left out for belonging to DeepFakeDetection, which is another set: {}.": actors,
        "Videos that are in no split's list are left out: {}.": splits.pop("", []),
    }
    return Plan(root, dict(splits), notes=tuple(notes), left_out=left_out)


def _official_splits(root: Path) -> dict[str, str]:
    """The split of each video's id."""
    homes: dict[str, str] = {}
    for ours, theirs in SPLITS.items():
        for path in (*root.glob(f"{theirs}.json"), *root.glob(f"splits/{theirs}.json")):
            try:
                homes |= {f"{int(each):03}": ours for pair in json.loads(path.read_bytes()) for each in pair}
            except (ValueError, TypeError) as error:
                raise UsageError(f"{path} is not a JSON list of pairs of ids.") from error
    return homes


def _own_splits(names: list[list[str]]) -> dict[str, str]:
    """Two videos that lend each other a face stay together."""
    groups = {each: min(ids) for ids in sorted(names, key=len) for each in ids}
    held = held_out(groups.values(), 0.28)
    test = held_out(held, 0.5)
    return {
        each: "test" if g in test else "validation" if g in held else "train" for each, g in groups.items()
    }
