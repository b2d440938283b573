"""The TFDS builder that writes a plan's records."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from tqdm import tqdm

from input_pipeline.builders import store
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.records import Schema, to_record
from input_pipeline.entries import Entry, size_and_time
from input_pipeline.errors import BadFile, UsageError

_SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it

Examples = Iterator[tuple[bytes, dict[str, Any]]]


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look for the data set on Google Cloud Storage."""


class Writer(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Each split holds its fakes first. The metadata has its names and counts, and why any was skipped.

    Writing shard by shard keeps their order, and needs neither TFDS's gigabyte of shuffle buffer nor a
    second copy on disk.
    """

    VERSION = tfds.core.Version(store.VERSION)

    def __init__(self, plan: Plan, schema: Schema, about: Mapping[str, str], staging: Path, folder: Path):
        """It writes in `staging` what is to become `folder`."""
        self.name, config = folder.parts[-3:-1]
        self._plan, self._schema, self._about = plan, schema, about
        super().__init__(config=tfds.core.BuilderConfig(config), data_dir=staging, file_format="array_record")

    def write(self) -> Path:
        total = sum(map(len, self._plan.splits.values()))
        with tqdm(desc=f"Preparing {self.name}", total=total, unit=" files") as self._progress:
            self.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        splits = self.info.metadata["splits"].values()
        if not any(split.get("spliced" if self._schema.needs_fakes else "names") for split in splits):
            reasons = [sentence for split in splits for sentence in split["skipped"]][:3]
            problem = f"{self._plan.root} has no {self._schema.item} that can be used."
            raise UsageError(" ".join([problem, *reasons]))
        return Path(self.data_dir)

    def _info(self) -> tfds.core.DatasetInfo:
        plan, features = self._plan, self._schema.features(tfds.features, self._plan.class_names)
        return _LocalInfo(
            builder=self,
            features=tfds.features.FeaturesDict({"name": tfds.features.Text(), **features}),
            supervised_keys=self._schema.supervised,
            disable_shuffling=True,
            metadata=tfds.core.MetadataDict(
                source=str(plan.root), class_names=plan.class_names, notes=plan.notes, splits={}
            ),
            **self._about,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Examples]]]:
        return {
            split: [functools.partial(self._examples, split, shard) for shard in _shards(entries)]
            for split, entries in self._plan.splits.items()
            if entries
        }

    def _examples(self, split: str, entries: Sequence[Entry]) -> Examples:
        plan, contents = (
            self._plan,
            self.info.metadata["splits"].setdefault(split, {"skipped": [], "names": []}),
        )
        for entry in entries:
            name, kind = plan.name_of(entry), "spliced" if entry.spliced else "authentic"
            try:
                record = plan.read_record(entry) if plan.read_record else to_record(entry, plan)
            except BadFile as error:
                contents["skipped"].append(str(error))
            else:
                contents["names"].append(name)
                if self._schema.counted:
                    contents[kind] = contents.get(kind, 0) + 1
                yield os.fsencode(name), record | {"name": os.fsencode(name)}
            self._progress.update()

    def _log_download_bytes(self) -> None:
        """TFDS would announce a download on standard output, and nothing is downloaded."""

    def _log_download_done(self) -> None:
        """Likewise."""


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
