"""The data sets of videos: FFIW-10K, FaceForensics++, Celeb-DF v2 and DFDC."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from forensics_base.errors import UsageError
from input_pipeline.datasets import VIDEOS
from input_pipeline.datasets.listing import (
    Listing,
    files_by_stem,
    split_by_group,
    subfolders,
    undoubled,
    without_copies,
)
from input_pipeline.datasets.records import VideoBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under, held_out

_MP4 = (".mp4",)
_SPLITS = {"train": "train", "validation": "val", "test": "test"}  # from our names to most downloads'
_FFIW_KINDS = ("source", "target", "target_mask")
_CELEBDF_FOLDERS = {"Celeb-real": False, "YouTube-real": False, "Celeb-synthesis": True}  # True for fakes
_LIST = "List_of_testing_videos.txt"  # Celeb-DF lists its test split in this file.


@VIDEOS.register("ffiw")
class Ffiw(VideoBuilder):
    """The face tracks of videos of several people, and copies with faces swapped."""

    TITLE = "FFIW-10K"
    HOMEPAGE = "https://github.com/tfzhou/FFIW"
    CITATION = """@inproceedings{zhou2021face,
  title = {Face Forensics in the Wild},
  author = {Zhou, Tianfei and Wang, Wenguan and Liang, Zhiyuan and Shen, Jianbing},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition},
  year = {2021}
}"""
    MARKERS = ("source/train", "source/val", "source/videos/train", "source/videos/val")
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      FFIW10K-v1-release/source/{{train,val}}/train_00000000.mp4
      FFIW10K-v1-release/target/{{train,val}}/train_00000000.mp4
      FFIW10K-v1-release/target_mask/{{train,val}}/train_00000000.mp4
      FFIW10K-v1-release-test/   (if you have it)
    Ask for it as {HOMEPAGE} describes."""

    def list_items(self, root: Path) -> Listing:
        outer = root.parent if root.parent.name == root.name else root
        names = {f"{root.name}-test", "FFIW10K-v1-release-test"}
        parents = dict.fromkeys((root.parent, outer.parent))
        beside = [folder for parent in parents for folder in subfolders(parent) if folder.name in names]
        videos: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)  # by kind and split, then by stem
        for folder in (root, *beside):
            for path in files_under(folder, _MP4):
                parts = path.relative_to(folder).parts[:-1]
                kind = next((part for part in parts if part in _FFIW_KINDS), "")
                split = next((part for part in parts if part in _SPLITS.values()), "")
                if folder != root or names.intersection(parts):
                    split = "test"
                videos[kind, split].setdefault(path.stem.removesuffix("_mask"), path)

        splits = {}
        for ours, theirs in _SPLITS.items():
            reals, fakes, masks = (videos[kind, theirs] for kind in _FFIW_KINDS)
            splits[ours] = [Item(path, forged=True, mask=masks.get(stem)) for stem, path in fakes.items()]
            splits[ours] += map(Item, reals.values())
        unmasked = sum(item.forged and not item.mask for items in splits.values() for item in items)
        notes = (f"Fakes without a mask, whose faces may get no labels: {unmasked}.",) if unmasked else ()
        return Listing(beside[-1].parent if beside else root, splits, notes=notes, beside=beside)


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
        items = [Item(path) for path in files_by_stem(reals / "youtube" / level, _MP4).values()]
        for method in map(undoubled, subfolders(methods)):
            masks, fakes = files_by_stem(method / "masks", _MP4), files_by_stem(method / level, _MP4)
            for stem, path in fakes.items():
                if re.fullmatch(r"\d+_\d+", stem):
                    items.append(Item(path, forged=True, mask=masks.get(stem)))
        actors, others = [], []
        for path in files_under(root, _MP4):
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
    for ours, theirs in _SPLITS.items():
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
    MARKERS = tuple(f"{folder}/*.mp4" for folder in _CELEBDF_FOLDERS)
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      Celeb-real/id0_0000.mp4
      YouTube-real/00000.mp4
      Celeb-synthesis/id0_id16_0000.mp4
      {_LIST}
    Ask for it as {HOMEPAGE} describes."""

    def list_items(self, root: Path) -> Listing:
        items = {
            (folder, path.name): Item(path, fake)
            for folder, fake in _CELEBDF_FOLDERS.items()
            for path in without_copies(files_under(root / folder, _MP4))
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
            video = PureWindowsPath(match[2])  # This class splits at either kind of slash.
            listed[video.parent.name, video.name] = match[1] == "0"
        elif line.strip():
            raise UsageError(f"{path}, line {number}, is not like: 1 Celeb-real/id0_0000.mp4")
    return listed


@VIDEOS.register("dfdc")
class Dfdc(VideoBuilder):
    """The face tracks of videos of paid actors, and of copies with a face or a voice swapped."""

    TITLE = "DFDC"
    HOMEPAGE = "https://ai.meta.com/datasets/dfdc/"
    CITATION = """@article{dolhansky2020deepfake,
  title = {The {DeepFake} Detection Challenge ({DFDC}) Dataset},
  author = {Dolhansky, B. and Bitton, J. and Pflaum, B. and Lu, J. and Howes, R. and Wang, M. and Ferrer, C.},
  journal = {arXiv:2006.07397},
  year = {2020}
}"""
    MARKERS = ("dfdc_train_part_*/**/metadata.json", "metadata.json")
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""The download should look like this:
      dfdc_train_part_0/aaqaifqrwn.mp4
      dfdc_train_part_0/metadata.json
    Ask for it at {HOMEPAGE}"""

    def list_items(self, root: Path) -> Listing:
        videos = {path.name: path for path in without_copies(files_under(root, _MP4))}
        tables = [path for path in files_under(root, {".json"}) if path.name == "metadata.json"]
        labels = {name: (table, *label) for table in tables for name, label in _read_labels(table).items()}
        originals = {}
        for name, (table, fake, original) in labels.items():
            path = videos.pop(name, None)
            fault = "" if path else f"{table} lists {name}, which is not in the download."
            originals[Item(path or table.parent / name, fake, fault=fault)] = original
        notes = ("The split is our own, by original video; an actor may appear in several splits.",)
        left_out = {
            "Videos left out because no metadata.json labels them: {}.": [*map(Item, videos.values())]
        }
        return Listing(root, split_by_group(originals, with_test=True), notes=notes, left_out=left_out)


def _read_labels(table: Path) -> dict[str, tuple[bool, str]]:
    """Returns whether each video is fake, and the real video that it is or was made from."""
    labels = {}
    try:
        for name, row in json.loads(table.read_bytes()).items():
            fake = {"REAL": False, "FAKE": True}[row["label"].upper()]
            labels[Path(name).name] = fake, Path(row.get("original") or name).name
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UsageError(
            f'{table} is not like DFDC\'s: {{"a.mp4": {{"label": "FAKE", "original": "b.mp4"}}}}.'
        ) from error
    return labels
