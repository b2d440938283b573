"""The training parts of the Deepfake Detection Challenge."""

import json
from pathlib import Path

from forensics_base.errors import UsageError
from input_pipeline.builders.dataset import Request
from input_pipeline.builders.grouping import split_by_group
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.trees import once
from input_pipeline.builders.videos import MP4, video_set
from input_pipeline.entries import Entry
from input_pipeline.media.files import files_under


@video_set(
    "dfdc",
    title="DFDC",
    markers=("dfdc_train_part_*/**/metadata.json", "metadata.json"),
    tree="""
        dfdc_train_part_0/aaqaifqrwn.mp4
        dfdc_train_part_0/metadata.json
    """,
    origin="Ask for it at https://ai.meta.com/datasets/dfdc/",
    description="The face tracks of videos of paid actors, and of copies with a face or a voice swapped.",
    homepage="https://ai.meta.com/datasets/dfdc/",
    citation="""@article{dolhansky2020deepfake,
  title = {The {DeepFake} Detection Challenge ({DFDC}) Dataset},
  author = {Dolhansky, B. and Bitton, J. and Pflaum, B. and Lu, J. and Howes, R. and Wang, M. and Ferrer, C.},
  journal = {arXiv:2006.07397},
  year = {2020}
}""",
)
def plan(root: Path, _request: Request) -> Plan:
    videos = {path.name: path for path in once(files_under(root, MP4))}
    tables = [path for path in files_under(root, {".json"}) if path.name == "metadata.json"]
    labels = {name: (table, *label) for table in tables for name, label in _labels(table).items()}
    originals = {}
    for name, (table, fake, original) in labels.items():
        path = videos.pop(name, None)
        fault = "" if path else f"{table} lists {name}, which is not in the download."
        originals[Entry(path or table.parent / name, fake, fault=fault)] = original
    return Plan(
        root,
        split_by_group(originals, with_test=True),
        notes=("The split is our own, by original video; an actor may appear in several splits.",),
        left_out={
            "Videos left out because no metadata.json labels them: {}.": list(map(Entry, videos.values()))
        },
    )


def _labels(table: Path) -> dict[str, tuple[bool, str]]:
    """Whether each video is fake, and the real video that it is or was made from."""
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
