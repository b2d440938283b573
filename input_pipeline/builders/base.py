"""What the TFDS builders share: the writing of a plan's records."""

import abc
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from tqdm import tqdm

from input_pipeline.builders import store
from input_pipeline.builders.plan import Entry, Plan, size_and_time
from input_pipeline.builders.quiet import quiet
from input_pipeline.builders.records import to_record
from input_pipeline.errors import BadFile, UsageError

_SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it

Examples = Iterator[tuple[bytes, dict[str, Any]]]


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look for the data set on Google Cloud Storage."""


class PlannedBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The metadata has each split's names, and a sentence for each image that was skipped.

    Writing shard by shard keeps their order, and needs neither TFDS's gigabyte of shuffle buffer nor a
    second copy on disk.
    """

    VERSION = tfds.core.Version(store.VERSION)
    DESCRIPTION: ClassVar[str]
    HOMEPAGE: ClassVar[str]
    CITATION: ClassVar[str]
    SUPERVISED: ClassVar[tuple[str, str]]  # the input, and what is learnt from it
    KIND: ClassVar[str] = "image"  # of which a set must have one,
    COUNTED: ClassVar[str] = "names"  # and where the metadata shows that it has

    def __init__(self, *, plan: Plan, config: str, data_dir: Path) -> None:
        self._plan = plan
        with quiet():
            super().__init__(
                config=tfds.core.BuilderConfig(name=config), data_dir=data_dir, file_format="array_record"
            )

    def build(self) -> None:
        total = sum(map(len, self._plan.splits.values()))
        with quiet(), tqdm(desc=f"Preparing {self.name}", total=total, unit=" files") as self._progress:
            self.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))

    def _info(self) -> tfds.core.DatasetInfo:
        plan = self._plan
        return _LocalInfo(
            builder=self,
            description=self.DESCRIPTION,
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
            features=tfds.features.FeaturesDict({"name": tfds.features.Text(), **self._features()}),
            supervised_keys=self.SUPERVISED,
            disable_shuffling=True,
            metadata=tfds.core.MetadataDict(
                source=str(plan.root), class_names=plan.class_names, notes=plan.notes, splits={}
            ),
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Examples]]]:
        return {
            split: [functools.partial(self._examples, split, shard) for shard in _shards(entries)]
            for split, entries in self._plan.splits.items()
            if entries
        }

    @abc.abstractmethod
    def _features(self) -> dict[str, Any]:
        """Those beside the name."""

    @abc.abstractmethod
    def _record(self, entry: Entry, tally: dict[str, Any]) -> dict[str, Any]:
        """All of a record but its name. It may add to the split's metadata, or raise `BadFile`."""

    def _examples(self, split: str, entries: Sequence[Entry]) -> Examples:
        tally = self.info.metadata["splits"].setdefault(split, {"skipped": [], "names": []})
        for entry in entries:
            name = self._plan.name_of(entry)
            try:
                record = self._record(entry, tally) | {"name": os.fsencode(name)}
            except BadFile as error:
                tally["skipped"].append(str(error))
            else:
                tally["names"].append(name)
                yield record["name"], record
            self._progress.update()

    def _download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        super()._download_and_prepare(*args, **kwargs)
        tallies = self.info.metadata["splits"].values()
        if not any(tally.get(self.COUNTED) for tally in tallies):
            reasons = [sentence for tally in tallies for sentence in tally["skipped"]][:3]
            raise UsageError(" ".join([f"{self._plan.root} has no {self.KIND} that can be used.", *reasons]))

    def _log_download_bytes(self) -> None:
        """TFDS would announce a download on standard output, and nothing is downloaded."""

    def _log_download_done(self) -> None:
        """Likewise."""


class SpliceBuilder(PlannedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Each split holds its spliced images and then its authentic ones, and the metadata has both counts."""

    RELEASE_NOTES: ClassVar = {"1.0.0": "The original image files, with masks and class maps as PNG."}
    SUPERVISED, KIND, COUNTED = ("image", "mask"), "spliced image", "spliced"

    def _features(self) -> dict[str, Any]:
        return {
            "image": tfds.features.Image(doc="The downloaded file, byte for byte."),
            "label": tfds.features.ClassLabel(names=["authentic", "spliced"]),
            "mask": tfds.features.Image(shape=(None, None, 1), doc="White where spliced."),
            "classes": tfds.features.Image(shape=(None, None, 1), doc="0 for no object."),
            "has_classes": np.bool_,
        }

    def _record(self, entry: Entry, tally: dict[str, Any]) -> dict[str, Any]:
        return _counted(to_record(entry, self._plan), entry, tally)


class VideoBuilder(PlannedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A record is a video's `input_pipeline.faces.tracks.Tracks`. Each split holds its fakes first."""

    RELEASE_NOTES: ClassVar = {"1.0.0": "Face tracks at 5 frames a second, as JPEG crops."}
    SUPERVISED, KIND = ("jpegs", "label"), "video"

    def _features(self) -> dict[str, Any]:
        def rows(dtype: type, *shape: int) -> Any:
            return tfds.features.Tensor(shape=(None, *shape), dtype=dtype, encoding="bytes")

        return {
            "label": tfds.features.ClassLabel(names=["real", "fake"]),
            "labels": rows(np.int32),
            "track": rows(np.int32),
            "times": rows(np.float32),
            "boxes": rows(np.int32, 4),
            "frames": rows(np.float32, 4),
            "ends": rows(np.int64),
            "jpegs": rows(np.uint8),
        }

    def _record(self, entry: Entry, tally: dict[str, Any]) -> dict[str, Any]:
        assert self._plan.read_tracks
        return _counted({"label": int(entry.spliced), **self._plan.read_tracks(entry)}, entry, tally)


def _counted(record: dict[str, Any], entry: Entry, tally: dict[str, Any]) -> dict[str, Any]:
    kind = "spliced" if entry.spliced else "authentic"
    tally[kind] = tally.get(kind, 0) + 1
    return record


def _shards(entries: Sequence[Entry]) -> list[list[Entry]]:
    shards: list[list[Entry]] = [[]]
    size = 0
    for entry in sorted(entries, key=lambda entry: not entry.spliced):
        if size >= _SHARD_BYTES:
            shards.append([])
            size = 0
        shards[-1].append(entry)
        size += size_and_time(entry.image)[0]
    return shards
