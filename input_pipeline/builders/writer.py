"""The TFDS builder that writes a plan's records."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from forensics_base.errors import BadFile, UsageError
from forensics_base.parallel import read_ahead
from forensics_base.progress import progress_bar
from input_pipeline.builders import store
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.records import Schema, to_record
from input_pipeline.entries import Entry, size_and_time

_SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it

Examples = Iterator[tuple[bytes, dict[str, Any]]]


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look for the data set on Google Cloud Storage."""


def info_of(
    builder: Any, schema: Schema, about: Mapping[str, str], class_names: tuple[str, ...], metadata: Any = None
) -> tfds.core.DatasetInfo:
    features = {"name": tfds.features.Text(), **schema.features(tfds.features, class_names)}
    return _LocalInfo(
        builder=builder,
        features=tfds.features.FeaturesDict(features),
        supervised_keys=schema.supervised,
        disable_shuffling=True,
        metadata=metadata,
        **about,
    )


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
        self._shards = {split: _shards(entries) for split, entries in plan.splits.items() if entries}
        super().__init__(config=tfds.core.BuilderConfig(config), data_dir=staging, file_format="array_record")

    def write(self) -> Path:
        entries = [entry for shards in self._shards.values() for shard in shards for entry in shard]
        print(f"Preparing {self.name}: {len(entries)} files.", file=sys.stderr)
        records = read_ahead(self._record, entries)
        with (
            contextlib.closing(records),
            progress_bar(len(entries), f"Preparing {self.name}") as self._progress,
        ):
            self._records = records
            self.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        if self._plan.scratch:
            shutil.rmtree(self._plan.scratch, ignore_errors=True)
        splits = self.info.metadata["splits"].values()
        if not any(split.get("spliced" if self._schema.needs_fakes else "names") for split in splits):
            reasons = [sentence for split in splits for sentence in split["skipped"]][:3]
            problem = f"{self._plan.root} has no {self._schema.item} that can be used."
            raise UsageError(" ".join([problem, *reasons, *self._plan.notes]))
        return Path(self.data_dir)

    def _info(self) -> tfds.core.DatasetInfo:
        plan = self._plan
        metadata = tfds.core.MetadataDict(
            source=str(plan.root), class_names=plan.class_names, notes=plan.notes, splits={}
        )
        return info_of(self, self._schema, self._about, plan.class_names, metadata)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Examples]]]:
        return {
            split: [functools.partial(self._examples, split, shard) for shard in shards]
            for split, shards in self._shards.items()
        }

    def _record(self, entry: Entry) -> dict[str, Any]:
        if entry.fault:
            raise BadFile(entry.fault)
        return self._plan.read_record(entry) if self._plan.read_record else to_record(entry, self._plan)

    def _examples(self, split: str, entries: Sequence[Entry]) -> Examples:
        contents = self.info.metadata["splits"].setdefault(split, {"skipped": [], "names": []})
        for entry in entries:
            name, kind = self._plan.name_of(entry), "spliced" if entry.spliced else "authentic"
            try:
                record = next(self._records).result()  # TFDS asks for the shards in their order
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
