"""The TFDS builder that every data set derives from."""

import abc
import contextlib
import functools
import inspect
import io
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from forensics_base.errors import BadFile, UsageError, WorkerDied
from forensics_base.locations import PathLike
from forensics_base.parallel import cluster_at, read_ahead
from forensics_base.progress import progress
from input_pipeline.datasets import store
from input_pipeline.datasets.listing import Listing, find_roots
from input_pipeline.datasets.reading import quiet_tfds
from input_pipeline.items import Item, size_and_time

_FORMAT = tfds.core.FileFormat.ARRAY_RECORD
_SHARD_BYTES = 128 << 20  # TFDS holds a shard in memory while it writes it.

Examples = Iterator[tuple[bytes, dict[str, Any]]]


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing. TFDS would look for the data set on Google Cloud Storage."""


class Builder(tfds.core.ShardBasedBuilder, tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds a data set from the user's own download, which TFDS calls `manual_dir`.

    A subclass lists a download's items, and its docstring is the data set's description. Each state of a
    download becomes a TFDS config of its own, named by its fingerprint. A split holds its fakes first, and
    the metadata has its names, its counts, and why any file was skipped.

    The examples are written by `ShardBasedBuilder`, because the writer of `GeneratorBasedBuilder` holds a
    split in memory, and needs TensorFlow once that passes a gigabyte.
    """

    VERSION = tfds.core.Version(store.VERSION)
    RELEASE_NOTES: ClassVar = {"1.0.0": "Original image files with their labels, or videos' face tracks."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = ""
    TITLE = ""  # its name in messages
    HOMEPAGE = ""
    CITATION = ""
    MARKERS: tuple[str, ...] = ()  # A folder in which any of these globs matches is the download's root.
    SUPERVISED_KEYS: tuple[str, str]
    ITEM: str  # A download needs at least one item, which messages call this.
    NEEDS_FORGERIES = False
    FOR_RECORDS: tuple[str, ...] = ()  # the attributes that `make_record` reads and `__init__` does not set
    REAL_OR_FAKE = True  # whether its items are labelled as real or fake

    # A subclass's options may ask for a variant. These are its config's prefix and its name in messages.
    variant_prefix = ""
    variant_words = ""

    def __new__(cls, **arguments: Any) -> "Builder":
        builder = super().__new__(cls)
        builder.arguments = arguments
        return builder

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles all arguments and what `make_record` needs. TFDS would keep only its own arguments."""
        state = {name: getattr(self, name) for name in self.FOR_RECORDS if hasattr(self, name)}
        return functools.partial(type(self), **self.arguments), (), state or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ |= state

    def __init__(
        self,
        *,
        data_dir: PathLike | None = None,
        file_format: Any = None,
        open_latest: bool = True,
        cluster: str | None = None,
        **options: Any,
    ) -> None:
        """With `open_latest`, the builder starts on the copy that was last asked for, if there is one.

        With a `cluster`, its workers make the records, and this process writes them.
        """
        _check_format(file_format)
        self._cluster = cluster
        self._map: Callable[..., Generator[Future[Any], None, None]] = read_ahead
        self.home = store.home_of(data_dir, self.name)
        with quiet_tfds():
            super().__init__(data_dir=self.home.local.parent, file_format=_FORMAT, **options)
        if open_latest:
            with contextlib.suppress(UsageError):  # `download_and_prepare` says why no copy can be opened.
                self._switch_to(self.prepare(None).folder.parent.name)

    @abc.abstractmethod
    def features(self) -> dict[str, Any]:
        """Returns the TFDS features of a record, apart from its name."""

    @abc.abstractmethod
    def list_items(self, root: Path) -> Listing:
        """Returns the items of the download whose root is `root`. It reads names, and no pictures."""

    @abc.abstractmethod
    def make_record(self, item: Item) -> dict[str, Any]:
        """Returns an item's record, or raises `BadFile`. Several threads call it at once."""

    def _info(self) -> tfds.core.DatasetInfo:
        return _OfflineInfo(
            builder=tfds.core.DatasetIdentity.from_builder(self),
            description=type(self).__doc__,
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
            features=tfds.features.FeaturesDict({"name": tfds.features.Text(), **self.features()}),
            supervised_keys=self.SUPERVISED_KEYS,
            disable_shuffling=True,
            metadata=tfds.core.MetadataDict(),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        """Returns the examples of `self.listing`, which was made from `manual_dir` to name the config."""
        listing = self.listing
        splits = {split: _fakes_first(items) for split, items in listing.splits.items() if items}
        self.info.metadata.update(
            source=str(listing.root), class_names=listing.class_names, notes=listing.notes, splits={}
        )
        if not splits:
            self._require_usable_item()
        return {split: self._generate_examples(split, items) for split, items in splits.items()}

    def _generate_examples(self, split: str, items: Sequence[Item]) -> Examples:
        skipped: list[str] = []
        contents: dict[str, Any] = {"skipped": skipped, "names": []}
        self.info.metadata["splits"][split] = contents
        title = f"Preparing {self.name}, {split}"
        with contextlib.closing(self._map(self.record_of, items)) as records:
            for item, future in progress(zip(items, records, strict=True), len(items), title):
                try:
                    record = future.result()
                except WorkerDied as error:
                    skipped.append(f"{item.path}: {error} To try again, delete the prepared copy.")
                    continue
                except BadFile as error:
                    skipped.append(str(error))
                    continue
                name = item.path.relative_to(self.listing.root).as_posix()
                contents["names"].append(name)
                if self.REAL_OR_FAKE:
                    label = "spliced" if item.forged else "authentic"
                    contents[label] = contents.get(label, 0) + 1
                yield os.fsencode(name), record | {"name": os.fsencode(name)}
        # This check must follow the last split, but come before TFDS gives the folder its finished name.
        if len(self.info.metadata["splits"]) == sum(map(bool, self.listing.splits.values())):
            self._require_usable_item()

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Examples]]]:
        """Cuts each split's examples into shards, which TFDS asks for in their order."""
        shards: dict[str, list[Any]] = {}
        for split, examples in self._split_generators(dl_manager).items():
            lengths = _shard_lengths(_fakes_first(self.listing.splits[split]))
            shards[split] = [functools.partial(itertools.islice, examples, length) for length in lengths]
        return shards

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        """The current config's `DatasetInfo`. TFDS's own property would keep the first config's for good."""
        return self._info()

    def download_and_prepare(
        self, *, download_dir: PathLike | None = None, download_config: Any = None, file_format: Any = None
    ) -> None:
        """Prepares the download in `download_config.manual_dir`, and switches to that copy."""
        _check_format(file_format)
        config = download_config or tfds.download.DownloadConfig()
        source, overwrite = config.manual_dir, config.download_mode.overwrite_dataset
        if config.max_examples_per_split == 0 or (self.is_prepared() and not source and not overwrite):
            return
        usual = Path(download_dir or self.data_dir_root / "downloads", "manual")
        if not source and (overwrite or usual.is_dir()):
            source = usual
        prepared = self.prepare(source, config.max_examples_per_split, overwrite)
        self._switch_to(prepared.folder.parent.name)
        skipped = [f"Skipped: {sentence}" for sentence in prepared.skipped]
        print(*prepared.notes, *skipped, f"Prepared in {prepared.folder}", sep="\n")

    def prepare(
        self, source: PathLike | None, limit: int | None = None, overwrite: bool = False
    ) -> store.Prepared:
        """Returns the prepared copy of the download in `source`, or with None the latest copy."""
        if source:
            return self.build(self.survey(source, limit), overwrite)
        if prepared := store.latest(self.home, self.variant_prefix):
            return prepared
        problem = f"{self.name} is not prepared{self.variant_words} in {self.home}"
        raise store.NotPrepared(self._with_instructions(f"{problem}, and no download was given."))

    def survey(self, source: PathLike, limit: int | None = None) -> Listing:
        """Finds the download in `source`, and lists it with notes that count all that is left out."""
        self.source = source = Path(source).expanduser().resolve()
        if not source.is_dir():
            raise UsageError(self._with_instructions(f"{source} is not a folder."))
        roots = find_roots(source, self.MARKERS)
        if not roots:
            raise UsageError(self._with_instructions(f"{source} does not hold {self.TITLE}."))
        if len(roots) > 1:
            raise UsageError(f"{self.TITLE} is in both {roots[0]} and {roots[1]}. Name one of them.")
        listing = self.list_items(roots[0])
        notes, splits = [*listing.notes, *listing.count_left_out(roots[0])], listing.splits
        if self.REAL_OR_FAKE and all(item.forged for items in splits.values() for item in items):
            notes.append(f"{roots[0]} has nothing authentic, so false alarms cannot be measured.")
        if limit:
            splits = {split: items[:limit] for split, items in splits.items()}
            notes.append(f"Only the first {limit} of each split were prepared.")
        return replace(listing, splits=splits, notes=tuple(notes))

    def build(self, listing: Listing, overwrite: bool = False) -> store.Prepared:
        """Returns the prepared copy of exactly this listing, and writes it first if there is none."""
        self.listing = listing
        config = f"{listing.config}-{listing.fingerprint()}"
        if overwrite:
            shutil.rmtree(self.home.local / config, ignore_errors=True)
        prepared = store.ensure(self.home, config, functools.partial(self.write, config))
        # What is left out may have changed since, without changing the records.
        return replace(prepared, notes=listing.notes)

    def write(self, config: str) -> None:
        """Has TFDS write `self.listing` as this config. The caller holds the data set's lock."""
        print(f"Preparing {self.name}: {sum(map(len, self.listing.splits.values()))} files.", file=sys.stderr)
        self._switch_to(config)
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        # Nothing is downloaded, but TFDS would announce a download and make a folder for it.
        with (
            cluster_at(self._cluster) as cluster,
            quiet_tfds(),
            contextlib.redirect_stdout(io.StringIO()),
            tempfile.TemporaryDirectory() as unused,
        ):
            self._map = cluster.map if cluster else read_ahead
            super().download_and_prepare(download_dir=unused, download_config=offline)

    def _switch_to(self, config: str) -> None:
        del self.info
        with quiet_tfds():
            super().__init__(
                data_dir=self.data_dir_root, config=tfds.core.BuilderConfig(config), file_format=_FORMAT
            )

    def record_of(self, item: Item) -> dict[str, Any]:
        """Returns `make_record` of an item, unless its fault is known already."""
        if item.fault:
            raise BadFile(item.fault)
        return self.make_record(item)

    def _require_usable_item(self) -> None:
        splits = self.info.metadata["splits"].values()
        if not any(split.get("spliced" if self.NEEDS_FORGERIES else "names") for split in splits):
            problem = f"{self.listing.root} has no {self.ITEM} that can be used."
            reasons = [sentence for split in splits for sentence in split["skipped"]]
            raise UsageError(" ".join([problem, *reasons[:3], *self.listing.notes]))

    def _with_instructions(self, problem: str) -> str:
        return f"{problem} {inspect.cleandoc(self.MANUAL_DOWNLOAD_INSTRUCTIONS)}".strip()


def _check_format(file_format: Any) -> None:
    if file_format and tfds.core.FileFormat.from_value(file_format) != _FORMAT:
        raise UsageError(f"These sets are stored as {_FORMAT.value} only, not as {file_format}.")


def _fakes_first(items: Sequence[Item]) -> list[Item]:
    return sorted(items, key=lambda item: not item.forged)


def _shard_lengths(items: Sequence[Item]) -> Iterator[int | None]:
    """Yields the number of items in each shard, and None for the last, which takes all the rest."""
    length = size = 0
    for item in items[:-1]:
        length += 1
        size += size_and_time(item.path)[0]
        if size >= _SHARD_BYTES:
            yield length
            length = size = 0
    yield None
