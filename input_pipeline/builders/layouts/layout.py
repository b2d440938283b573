"""Recognising a download."""

import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from input_pipeline.builders.plan import Plan
from input_pipeline.errors import UsageError
from input_pipeline.media.files import IMAGE_SUFFIXES, files_under


@dataclass(frozen=True)
class Layout:
    title: str
    markers: tuple[str, ...]  # glob patterns, any of which shows that a folder is the data set's root
    tree: str
    origin: str  # where to obtain it
    plan: Callable[[Path, Path], Plan]  # of the root, and of the folder that the user named
    splits: tuple[str, ...] = ("test",)

    def find_root(self, source: Path) -> Path:
        """The root, at most two levels under `source`, or just over it if that is the image folder."""
        if not source.is_dir():
            raise self.missing(f"{source} is not a folder.")
        for depth in ("", "[!.]*/", "[!.]*/[!.]*/"):
            folders = source.glob(depth) if depth else [source]
            roots = sorted(path for path in folders if "__MACOSX" not in path.parts and self._is_root(path))
            if len(roots) > 1:
                raise UsageError(f"{self.title} is in both {roots[0]} and {roots[1]}. Name one of them.")
            if roots:
                return roots[0]
        if any(marker.startswith(f"{source.name}/") for marker in self.markers) and self._is_root(
            source.parent
        ):
            return source.parent
        raise self.missing(f"{source} does not hold {self.title}.")

    def missing(self, problem: str) -> UsageError:
        tree = textwrap.indent(textwrap.dedent(self.tree).strip(), "  ")
        return UsageError(f"{problem} The download should look like this:\n{tree}\n{self.origin}")

    def _is_root(self, folder: Path) -> bool:
        try:
            return any(any(folder.glob(marker)) for marker in self.markers)
        except PermissionError:  # a neighbour such as lost+found
            return False


def by_stem(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> dict[str, Path]:
    """A folder's files by their names without the ending; none if there is no such folder."""
    return {path.stem: path for path in files_under(folder, suffixes)}
