"""The data sets by name, and the functions that prepare them.

Each data set is a TFDS builder; `imd2020.py` is the shortest. TFDS is slow to import and absent on some
platforms, so it is imported only when a builder is looked up, or when `reading.py` opens a split.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_base.registry import Registry
from input_pipeline.datasets.store import PLUGIN_SPLITS, Prepared

PluginFunction = TypeVar("PluginFunction", bound=Callable[[Path], Iterable[Mapping[str, Any]]])
_RESERVED_FOLDERS = ("face_tracks", "face_features", "tilings", "downloads")


def _registry(kind: str, **modules: str) -> Registry[Any]:
    return Registry(kind, {name: f"{__name__}.{module}" for name, module in modules.items()})


SPLICES = _registry(
    "data set",
    carvalho="small_sets",
    casia1="casia",
    casia2="casia",
    columbia="small_sets",
    coverage="small_sets",
    fantastic_reality="fantastic_reality",
    imd2020="imd2020",
    realistic_tampering="small_sets",
)
VIDEOS = _registry(
    "video data set", celebdf="video_sets", dfdc="video_sets", faceforensics="video_sets", ffiw="video_sets"
)
OTHERS = _registry("data set", generated_faces="unreleased_sets", modern_to_retro="unreleased_sets")


def takes_lists(name: str) -> bool:
    """Returns whether the data set can be split by the user's list files."""
    return name == "fantastic_reality"


def prepare(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    *,
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    copy_moves: bool = False,
    cluster: str | None = None,
) -> Prepared:
    """Builds a data set's records in `data_dir`, unless those of this very download are there.

    `source` is the download's folder or a folder above it. With None, the set must be prepared already.
    The lists name FantasticReality's Rough and Realistic images. `copy_moves` keeps CASIA's, and changes
    nothing for other sets. A Dask `cluster` reads the files. Raises `UsageError`.
    """
    builder_class = SPLICES[name]
    options: dict[str, Any] = {}
    if train_list or test_list:
        if not takes_lists(name):
            raise UsageError(f"List files are for fantastic_reality, not for {name}.")
        options.update(train_list=train_list, test_list=test_list)
    if copy_moves and "copy_moves" in builder_class.builder_configs:
        options.update(config="copy_moves")
    return builder_class(data_dir=data_dir, open_latest=False, cluster=cluster, **options).prepare(source)


def prepare_videos(
    name: str,
    source: PathLike | None,
    data_dir: PathLike | None = None,
    face_model: PathLike | None = None,
    rate: int | None = None,
    *,
    cluster: str | None = None,
) -> Prepared:
    """Finds the face tracks of a data set of videos, unless `data_dir` has those of this download.

    With no `source`, the set must be prepared already. Each `rate`, in frames a second, gets a prepared copy
    of its own. Raises `UsageError`.
    """
    builder = VIDEOS[name](
        data_dir=data_dir, open_latest=False, face_model=face_model, rate=rate, cluster=cluster
    )
    return builder.prepare(source)


def prepare_faces(
    source: PathLike, data_dir: PathLike | None = None, *, cluster: str | None = None
) -> Prepared:
    """Builds the records of a tree of generated faces, unless `data_dir` has them. Raises `UsageError`."""
    return OTHERS["generated_faces"](data_dir=data_dir, open_latest=False, cluster=cluster).prepare(source)


@dataclass(frozen=True)
class StreetLabels:
    """Says where the modern photos' classes come from. With neither path, a COCO file is looked for."""

    class_maps: PathLike = ""
    annotations: PathLike = ""
    count: int = 10


def prepare_streets(
    modern: PathLike, retro: PathLike, labels: StreetLabels, data_dir: PathLike | None
) -> Prepared:
    """Builds the records of two folders of photos, unless `data_dir` has them. Raises `UsageError`."""
    builder = OTHERS["modern_to_retro"](data_dir=data_dir, open_latest=False)
    prepared = builder.build(builder.list_folders(modern, retro, labels))
    for split, folder in ("modern", modern), ("retro", retro):
        if not prepared.names_by_split[split]:
            raise UsageError(f"No photo in {folder} can be used. {prepared.skipped_by_split[split][0]}")
    return prepared


@dataclass(frozen=True)
class _Plugin:
    """Takes the place of a builder class in a registry, so that registering a plug-in needs no TFDS."""

    name: str
    function: Callable[[Path], Any]
    of_videos: bool
    SPLITS: ClassVar = PLUGIN_SPLITS
    # TFDS reads these two from a builder class before it calls it.
    BUILDER_CONFIGS: ClassVar[tuple[()]] = ()
    builder_configs: ClassVar[dict[str, Any]] = {}

    def __call__(self, **options: Any) -> Any:
        from input_pipeline.datasets.records import PluginImages, PluginVideos

        builder_class = PluginVideos if self.of_videos else PluginImages
        return builder_class(name=self.name, function=self.function, **options)


def register_plugin(registry: Registry[Any], name: str) -> Callable[[PluginFunction], PluginFunction]:
    """Returns a decorator that makes a function the data set `name` of `SPLICES` or `VIDEOS`."""
    of_videos = registry is VIDEOS
    # All kinds share a data directory, in which a set's folder has its name.
    if name in (*(SPLICES if of_videos else VIDEOS), *OTHERS, *_RESERVED_FOLDERS):
        raise UsageError(f"The name {name} is taken by another kind of data set. Choose another name.")
    if isinstance(name, str) and (name != name.lower() or name.startswith("_")):
        raise UsageError(
            f"TFDS needs a data set's name to be in lower case and start with a letter, unlike {name}."
        )
    return registry.register(name, lambda function: _Plugin(name, function, of_videos))
