"""Importing this gives TFDS a builder for each of our data sets, and for each that a user registers.

They keep their records where `magjax prepare` and `qnetjax prepare` do, so each finds the other's.
"""

import contextlib
import functools
import importlib
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from tensorflow_datasets.core import dataset_builder, registered

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.builders import store
from input_pipeline.builders.dataset import Dataset, Request
from input_pipeline.builders.writer import info_of
from input_pipeline.catalogue import OTHERS, SPLICES, VIDEOS
from input_pipeline.homes import home_of

_FORMAT = tfds.core.FileFormat.ARRAY_RECORD
_BUILT_IN = (*SPLICES, *VIDEOS, *OTHERS)
_CONFIGS = {"default": "Without the copy-moves.", "copy_moves": "The copy-moves count as spliced."}


class _Builder(dataset_builder.FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """It stands on the latest prepared copy, until it is asked to prepare a download."""

    VERSION = tfds.core.Version(store.VERSION)
    RELEASE_NOTES: ClassVar = {"1.0.0": "Original image files with their labels, or videos' face tracks."}

    def __init__(
        self,
        *,
        train_list: PathLike | None = None,
        test_list: PathLike | None = None,
        face_model: PathLike | None = None,
        file_format: Any = None,
        **settings: Any,
    ) -> None:
        _check_format(file_format)
        self._dataset = _dataset(self.name)
        self._prepared: store.Prepared | None = None
        lists = self._dataset.read_lists(train_list, test_list)
        self._request = Request(None, settings.get("data_dir"), lists, face_model=face_model)
        super().__init__(file_format=_FORMAT, **settings)
        self._original_state |= {"train_list": train_list, "test_list": test_list, "face_model": face_model}

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        """TFDS's own is kept for good, and ours changes with the prepared copy."""
        return self._info()

    def is_prepared(self) -> bool:
        return self._prepared is not None

    def download_and_prepare(
        self, *, download_dir: PathLike | None = None, download_config: Any = None, file_format: Any = None
    ) -> None:
        _check_format(file_format)
        config = download_config or tfds.download.DownloadConfig()
        if config.max_examples_per_split == 0:
            return
        usual = Path(download_dir or self.data_dir_root / "downloads", "manual")
        if config.manual_dir or config.download_mode.overwrite_dataset:
            self._download_and_prepare(config.manual_dir or usual, config)
        elif not self.is_prepared():  # with no download either, the error says why no copy could be opened
            self._download_and_prepare(usual if usual.is_dir() else None, config)

    def _download_and_prepare(self, source: PathLike | None, config: Any) -> None:
        request = replace(self._request, source=source, limit=config.max_examples_per_split)
        self._prepared = prepared = self._dataset.prepare(request)
        if config.download_mode.overwrite_dataset and prepared.folder == Path(self.data_dir):
            shutil.rmtree(prepared.folder)
            self._prepared = prepared = self._dataset.prepare(request)
        self._data_dir = str(prepared.folder)
        del self.info
        self.info.read_from_directory(prepared.folder)
        print(
            *prepared.notes,
            *(f"Skipped: {each}" for each in prepared.skipped),
            f"Prepared in {prepared.folder}",
            sep="\n",
        )

    def _build_data_dir(self, given_data_dir: str | None) -> tuple[str, str]:
        self._request = replace(self._request, copy_moves=self.builder_config_name == "copy_moves")
        home = home_of(given_data_dir, self.name).local
        with contextlib.suppress(UsageError):  # it is not prepared yet
            self._prepared = self._dataset.prepare(self._request)
        folder = self._prepared.folder if self._prepared else home / "unprepared" / store.VERSION
        return str(home.parent), str(folder)

    def _info(self) -> tfds.core.DatasetInfo:
        class_names = self._prepared.class_names if self._prepared else ()
        return info_of(self, self._dataset.schema, self._dataset.about, class_names)


def _check_format(file_format: Any) -> None:
    if file_format and tfds.core.FileFormat.from_value(file_format) != _FORMAT:
        raise UsageError(f"These sets are stored as {_FORMAT.value} only, not as {file_format}.")


def _dataset(name: str) -> Dataset:
    if name in OTHERS:
        return importlib.import_module(f"input_pipeline.datasets.{name}").DATASET
    return (VIDEOS if name in VIDEOS else SPLICES)[name]


class _Provider:
    """TFDS asks it by name, so a user's set may be registered before this import or after it."""

    def has_dataset(self, name: str) -> bool:
        return name in (*SPLICES, *VIDEOS, *OTHERS)

    def get_builder_cls(self, name: str) -> type:
        if (title := f"{name}_builder") not in globals():  # where pickle looks for it
            dataset = _dataset(name)
            configs = [tfds.core.BuilderConfig(key, description=text) for key, text in _CONFIGS.items()]
            members = {
                "name": name,
                "__module__": __name__,
                "BUILDER_CONFIGS": configs if dataset.has_copy_moves else [],
                "MANUAL_DOWNLOAD_INSTRUCTIONS": str(dataset.missing("Give the download as manual_dir.")),
            }
            globals()[title] = type(title, (_Builder,), members, skip_registration=name not in _BUILT_IN)
        return globals()[title]


registered.add_dataset_builder_provider(_Provider(), 0)
for _name in _BUILT_IN:  # for `tfds.list_builders`
    tfds.builder_cls(_name)
