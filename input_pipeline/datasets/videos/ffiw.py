"""FFIW-10K."""

from collections import defaultdict
from pathlib import Path

from input_pipeline.builders.dataset import Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import subfolders
from input_pipeline.builders.videos import MP4, SPLITS, video_set
from input_pipeline.datasets._papers import FFIW
from input_pipeline.entries import Entry
from input_pipeline.media.files import files_under

_KINDS = ("source", "target", "target_mask")


@video_set(
    "ffiw",
    title="FFIW-10K",
    markers=("source/train", "source/val", "source/videos/train", "source/videos/val"),
    tree="""
        FFIW10K-v1-release/source/{train,val}/train_00000000.mp4
        FFIW10K-v1-release/target/{train,val}/train_00000000.mp4
        FFIW10K-v1-release/target_mask/{train,val}/train_00000000.mp4
        FFIW10K-v1-release-test/   (if you have it)
    """,
    origin="Ask for it as https://github.com/tfzhou/FFIW describes.",
    description="The face tracks of videos of several people, and copies with faces swapped.",
    **FFIW,
)
def plan(root: Path, _request: Request) -> Plan:
    outer = root.parent if root.parent.name == root.name else root
    names = {f"{root.name}-test", "FFIW10K-v1-release-test"}
    apart = [
        each
        for level in dict.fromkeys((root, outer))
        for each in subfolders(level.parent)
        if each.name in names
    ]
    videos: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)  # by kind and split, and then by stem
    for folder in (root, *apart):
        for path in files_under(folder, MP4):
            parts = path.relative_to(folder).parts[:-1]
            is_test = folder != root or names.intersection(parts)
            kind = next((part for part in parts if part in _KINDS), "")
            split = "test" if is_test else next((part for part in parts if part in SPLITS.values()), "")
            videos[kind, split].setdefault(path.stem.removesuffix("_mask"), path)

    splits = {}
    for ours, theirs in SPLITS.items():
        reals, fakes, masks = (videos[kind, theirs] for kind in _KINDS)
        splits[ours] = [Entry(path, True, masks.get(stem)) for stem, path in fakes.items()]
        splits[ours] += map(Entry, reals.values())
    bare = sum(entry.spliced and not entry.mask for entries in splits.values() for entry in entries)
    notes = (f"Fakes without a mask, whose faces may get no labels: {bare}.",) if bare else ()
    return Plan(apart[-1].parent if apart else root, splits, notes=notes, beside=apart)
