"""FFIW-10K and FaceForensics++."""

import json
import re
from collections import defaultdict
from pathlib import Path

from input_pipeline.builders.layouts.layout import Layout, by_stem
from input_pipeline.builders.plan import Entry, Plan
from input_pipeline.errors import UsageError
from input_pipeline.media.files import held_out

_MP4 = (".mp4",)
_SPLITS = {"train": "train", "validation": "val", "test": "test"}  # ours, and the downloads'


def _ffiw(root: Path, _source: Path) -> Plan:
    def videos(kind: str, split: str) -> dict[str, Path]:
        apart = root.with_name(f"{root.name}-test") / kind
        if split == "test" and apart.is_dir():
            return by_stem(apart, _MP4)
        return by_stem(root / kind / split, _MP4) | by_stem(root / kind / "videos" / split, _MP4)

    splits = {}
    for ours, theirs in _SPLITS.items():
        masks = {stem.removesuffix("_mask"): path for stem, path in videos("target_mask", theirs).items()}
        splits[ours] = [Entry(path, True, masks.get(stem)) for stem, path in videos("target", theirs).items()]
        splits[ours] += map(Entry, videos("source", theirs).values())
    bare = sum(entry.spliced and not entry.mask for entries in splits.values() for entry in entries)
    notes = (f"Fakes without a mask, whose faces may get no labels: {bare}.",) if bare else ()
    return Plan(root.parent if splits["test"] else root, splits, notes=notes)


def _faceforensics(root: Path, _source: Path) -> Plan:
    levels = sorted(path.parent.name for path in root.glob("original_sequences/youtube/*/videos"))
    level = "c23" if "c23" in levels else levels[0]
    entries = [Entry(path) for path in by_stem(root / "original_sequences/youtube" / level, _MP4).values()]
    for method in sorted(root.glob("manipulated_sequences/*/")):
        masks, fakes = by_stem(method / "masks", _MP4), by_stem(method / level, _MP4)
        entries += [
            Entry(p, True, masks.get(stem)) for stem, p in fakes.items() if re.fullmatch(r"\d+_\d+", stem)
        ]

    notes = [f"Of the compression levels {', '.join(levels)}, {level} is used."] if len(levels) > 1 else []
    homes = _official_splits(root)
    if not homes:
        homes = _own_splits([entry.image.stem.split("_") for entry in entries])
        notes.append("Without splits/{train,val,test}.json the split is our own, by pair of videos.")
    splits = defaultdict(list)
    for entry in entries:
        splits[homes.get(entry.image.stem.split("_")[0], "")].append(entry)
    if unlisted := splits.pop("", None):
        notes.append(f"Videos that are in no split's list are left out: {len(unlisted)}.")
    return Plan(root, dict(splits), notes=tuple(notes))


def _official_splits(root: Path) -> dict[str, str]:
    """The split of each video's id."""
    homes: dict[str, str] = {}
    for ours, theirs in _SPLITS.items():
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


LAYOUTS = {
    "ffiw": Layout(
        title="FFIW-10K",
        markers=("source/train", "source/val", "source/videos/train", "source/videos/val"),
        tree="""
            FFIW10K-v1-release/source/{train,val}/train_00000000.mp4
            FFIW10K-v1-release/target/{train,val}/train_00000000.mp4
            FFIW10K-v1-release/target_mask/{train,val}/train_00000000.mp4
            FFIW10K-v1-release-test/   (if you have it)
        """,
        origin="Ask for it as https://github.com/tfzhou/FFIW describes.",
        plan=_ffiw,
    ),
    "faceforensics": Layout(
        title="FaceForensics++",
        markers=("original_sequences/youtube/*/videos",),
        tree="""
            original_sequences/youtube/c23/videos/004.mp4
            manipulated_sequences/<method>/c23/videos/004_982.mp4
            splits/{train,val,test}.json   (from its repository)
        """,
        origin="Ask for it as https://github.com/ondyari/FaceForensics describes.",
        plan=_faceforensics,
    ),
}
