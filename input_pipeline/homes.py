"""Where prepared sets and caches are kept."""

import os
from pathlib import Path
from typing import NamedTuple

from forensics_base.locations import Location, PathLike, cache_folder, is_remote, location


class Home(NamedTuple):
    """`<data_dir>/<name>`. For a bucket, `local` is the folder of its copies."""

    local: Path
    remote: Location | None

    def __str__(self) -> str:
        return str(self.remote or self.local)


def home_of(data_dir: PathLike | None, name: str) -> Home:
    # TFDS's own rule, which it does not export.
    folder = location(data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")
    if is_remote(folder):
        return Home(cache_folder() / "buckets" / str(folder).removeprefix("gs://") / name, folder / name)
    return Home(folder.resolve() / name, None)
