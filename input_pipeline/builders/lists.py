"""The user's lists of FantasticReality's Rough and Realistic images."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.tables import read_names


@dataclass(frozen=True)
class Lists:
    train: frozenset[str]  # file names without their endings
    test: frozenset[str]

    @property
    def config(self) -> str:
        """Names the lists by their content, so that their prepared set is found without the download."""
        digest = hashlib.sha256(ascii((sorted(self.train), sorted(self.test))).encode())
        return f"paper-{digest.hexdigest()[:8]}"


def read_lists(train_list: PathLike, test_list: PathLike) -> Lists:
    train, test = _stems(train_list), _stems(test_list)
    if both := train & test:
        raise UsageError(
            f"{train_list} and {test_list} share {len(both)} of their images, such as {min(both)}."
        )
    return Lists(train, test)


def _stems(path: PathLike) -> frozenset[str]:
    return frozenset(Path(name).stem for name in read_names(path))
