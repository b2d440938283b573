"""FFIW-10K."""

from pathlib import Path

from input_pipeline.builders.dataset import Request, by_stem
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.videos import SPLITS, video_set
from input_pipeline.datasets._papers import FFIW
from input_pipeline.entries import Entry

_MP4 = (".mp4",)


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
    def videos(kind: str, split: str) -> dict[str, Path]:
        apart = root.with_name(f"{root.name}-test") / kind
        if split == "test" and apart.is_dir():
            return by_stem(apart, _MP4)
        return by_stem(root / kind / split, _MP4) | by_stem(root / kind / "videos" / split, _MP4)

    splits = {}
    for ours, theirs in SPLITS.items():
        masks = {stem.removesuffix("_mask"): path for stem, path in videos("target_mask", theirs).items()}
        splits[ours] = [Entry(path, True, masks.get(stem)) for stem, path in videos("target", theirs).items()]
        splits[ours] += map(Entry, videos("source", theirs).values())
    bare = sum(entry.spliced and not entry.mask for entries in splits.values() for entry in entries)
    notes = (f"Fakes without a mask, whose faces may get no labels: {bare}.",) if bare else ()
    return Plan(root.parent if splits["test"] else root, splits, notes=notes)
