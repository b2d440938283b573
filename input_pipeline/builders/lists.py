"""The user's lists of FantasticReality's Rough and Realistic images."""

import hashlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from input_pipeline.errors import UsageError
from input_pipeline.media.files import PathLike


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
    try:
        lines = Path(path).expanduser().read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise UsageError(f"The list {path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"The list {path} is not UTF-8 text.") from error
    fields = (line.split(",")[0].strip() for line in lines)
    # A Windows path is split at either kind of slash.
    stems = frozenset(PureWindowsPath(field).stem for field in fields if field and not field.startswith("#"))
    if not stems:
        raise UsageError(f"The list {path} names no images.")
    return stems
