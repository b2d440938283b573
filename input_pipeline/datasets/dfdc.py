"""The training parts of the Deepfake Detection Challenge."""

import json
from pathlib import Path

from forensics_base.errors import UsageError
from input_pipeline.datasets import VIDEOS
from input_pipeline.datasets.listing import Listing, split_by_group, without_copies
from input_pipeline.datasets.records import MP4, VideoBuilder
from input_pipeline.items import Item
from input_pipeline.media.files import files_under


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
        videos = {path.name: path for path in without_copies(files_under(root, MP4))}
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
    try:
        return {
            Path(name).name: (
                {"REAL": False, "FAKE": True}[row["label"].upper()],
                Path(row.get("original") or name).name,
            )
            for name, row in json.loads(table.read_bytes()).items()
        }
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UsageError(
            f'{table} is not like DFDC\'s: {{"a.mp4": {{"label": "FAKE", "original": "b.mp4"}}}}.'
        ) from error
