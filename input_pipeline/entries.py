"""One image or video of a set, and the files that label it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    image: Path
    spliced: bool = False  # for a video: a face is swapped
    mask: Path | None = None
    backgrounds: tuple[Path, ...] = ()  # photos to try subtracting, when there is no mask
    classes: Path | None = None
    fault: str = ""  # the sentence that says why it cannot be used, when the names show that already

    path = property(lambda self: self.image)
    forged = property(lambda self: self.spliced)

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.image, self.mask, *self.backgrounds, self.classes) if path]


def masked(image: Path, mask: Path | None, expected: Path | str, classes: Path | None = None) -> Entry:
    """A spliced image whose mask may not have been found at `expected`."""
    fault = "" if mask else f"{image} has no mask: expected {expected}."
    return Entry(image, spliced=True, mask=mask, classes=classes, fault=fault)


def size_and_time(path: Path) -> tuple[int, int]:
    """Zeros for a file that is not there: reading it will say so."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
