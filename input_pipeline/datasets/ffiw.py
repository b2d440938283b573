"""FFIW-10K, the data set of Face Forensics in the Wild."""

from collections import defaultdict
from pathlib import Path

from input_pipeline.datasets import VIDEOS
from input_pipeline.datasets.listing import Listing, subfolders
from input_pipeline.datasets.records import MP4, VIDEO_SPLITS, VideoBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under

_KINDS = ("source", "target", "target_mask")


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
            for path in files_under(folder, MP4):
                parts = path.relative_to(folder).parts[:-1]
                kind = next((part for part in parts if part in _KINDS), "")
                split = next((part for part in parts if part in VIDEO_SPLITS.values()), "")
                if folder != root or names.intersection(parts):
                    split = "test"
                videos[kind, split].setdefault(path.stem.removesuffix("_mask"), path)

        splits = {}
        for ours, theirs in VIDEO_SPLITS.items():
            reals, fakes, masks = (videos[kind, theirs] for kind in _KINDS)
            splits[ours] = [Item(path, forged=True, mask=masks.get(stem)) for stem, path in fakes.items()]
            splits[ours] += map(Item, reals.values())
        unmasked = sum(item.forged and not item.mask for items in splits.values() for item in items)
        notes = (f"Fakes without a mask, whose faces may get no labels: {unmasked}.",) if unmasked else ()
        return Listing(beside[-1].parent if beside else root, splits, notes=notes, beside=beside)
