"""FaceForensics++."""

import json
import re
from collections import defaultdict
from pathlib import Path

from forensics_base.errors import UsageError
from input_pipeline.datasets import VIDEOS
from input_pipeline.datasets.listing import Listing, files_by_stem, subfolders, undoubled
from input_pipeline.datasets.records import MP4, VIDEO_SPLITS, VideoBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under, held_out


@VIDEOS.register("faceforensics")
class Faceforensics(VideoBuilder):
    """The face tracks of FaceForensics++, with all its manipulation methods."""

    TITLE = "FaceForensics++"
    HOMEPAGE = "https://github.com/ondyari/FaceForensics"
    CITATION = """@inproceedings{roessler2019faceforensics,
  title = {Face{F}orensics++: Learning to Detect Manipulated Facial Images},
  author = {Rössler, A. and Cozzolino, D. and Verdoliva, L. and Riess, C. and Thies, J. and Nießner, M.},
  booktitle = {International Conference on Computer Vision},
  year = {2019}
}"""
    MARKERS = ("original_sequences/youtube/*/videos",)
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      original_sequences/youtube/c23/videos/004.mp4
      manipulated_sequences/<method>/c23/videos/004_982.mp4
      splits/{{train,val,test}}.json   (from its repository)
    Ask for it as {HOMEPAGE} describes."""

    def list_items(self, root: Path) -> Listing:
        reals, methods = (undoubled(root / f"{kind}_sequences") for kind in ("original", "manipulated"))
        levels = sorted(path.parent.name for path in reals.glob("youtube/*/videos"))
        level = "c23" if "c23" in levels else levels[0]
        items = [Item(path) for path in files_by_stem(reals / "youtube" / level, MP4).values()]
        for method in map(undoubled, subfolders(methods)):
            masks, fakes = files_by_stem(method / "masks", MP4), files_by_stem(method / level, MP4)
            for stem, path in fakes.items():
                if re.fullmatch(r"\d+_\d+", stem):
                    items.append(Item(path, forged=True, mask=masks.get(stem)))
        actors, others = [], []
        for path in files_under(root, MP4):
            if {"actors", "DeepFakeDetection"}.intersection(parts := path.relative_to(root).parts):
                actors.append(Item(path))
            elif ({"raw", "c23", "c40", *levels} - {level}).intersection(parts):
                others.append(Item(path))

        notes = []
        split_of = _official_splits(root)
        if not split_of:
            split_of = _own_splits([item.path.stem.split("_") for item in items])
            notes.append("Without splits/{train,val,test}.json the split is our own, by pair of videos.")
        splits = defaultdict(list)
        for item in items:
            splits[split_of.get(item.path.stem.split("_")[0], "")].append(item)
        left_out = {
            f"Videos left out for being at another compression level than {level}: {{}}.": others,
            "Videos left out for belonging to DeepFakeDetection, which is another set: {}.": actors,
            "Videos that are in no split's list are left out: {}.": splits.pop("", []),
        }
        return Listing(root, dict(splits), notes=tuple(notes), left_out=left_out)


def _official_splits(root: Path) -> dict[str, str]:
    """Returns the split of each video's id, from the split files that are there."""
    split_of: dict[str, str] = {}
    for ours, theirs in VIDEO_SPLITS.items():
        for path in (*root.glob(f"{theirs}.json"), *root.glob(f"splits/{theirs}.json")):
            try:
                split_of |= {
                    f"{int(each):03}": ours for pair in json.loads(path.read_bytes()) for each in pair
                }
            except (ValueError, TypeError) as error:
                raise UsageError(f"{path} is not a JSON list of pairs of ids.") from error
    return split_of


def _own_splits(names: list[list[str]]) -> dict[str, str]:
    """Returns a split for each video's id, in which two videos that lend each other a face stay together."""
    groups = {each: min(ids) for ids in sorted(names, key=len) for each in ids}
    held = held_out(groups.values(), 0.28)
    split_of = dict.fromkeys(held, "validation") | dict.fromkeys(held_out(held, 0.5), "test")
    return {video: split_of.get(group, "train") for video, group in groups.items()}
