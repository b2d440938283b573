"""Self-contained HTML reports. Jinja escapes every value, and local paths lose the folders above them."""

import base64
import contextlib
import datetime
import hashlib
import importlib.metadata
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2
import markupsafe
import numpy as np

from forensics_base.locations import PathLike
from forensics_core import cache
from forensics_core.metrics import THRESHOLD
from input_pipeline.media.images import encode

_ADDRESS = re.compile(rb"data:\w+/\w+;base64,[\w+/=]+")
_PATH_START = re.compile(r"""(?<![^\s"'`“(\[=,])(?:[A-Za-z]:|\.\.?)?[/\\]""")
_FOLDERS = re.compile(r"((?:[A-Za-z]:)?[/\\][^\s/\\]+[/\\])(?:[^\s/\\]+[/\\])*")


def address(pixels: np.ndarray, format: str = "JPEG", quality: int = 85) -> bytes:
    """Returns a picture as a `data:` address, on one line."""
    return data_address(encode(pixels, format, quality=quality), f"image/{format.lower()}")


def data_address(content: bytes, media_type: str) -> bytes:
    """Returns a file's content as a `data:` address, on one line."""
    return b"data:%s;base64,%s" % (media_type.encode(), base64.b64encode(content))


def clock(seconds: float) -> str:
    """Formats a time in a video, as 1:05.2 or 1:01:05.2."""
    minutes, rest = divmod(round(seconds, 1), 60)
    if minutes < 60:
        return f"{minutes:.0f}:{rest:04.1f}"
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:04.1f}"


def _format_score(score: float) -> str:
    """Gives more digits where two would put a flagged score on the threshold."""
    return f"{score:.4f}" if score > THRESHOLD >= round(score, 2) else f"{score:.2f}"


class PathShortener:
    """Rewrites the local paths in a text, so that a forwarded report does not say where its files lie.

    A path starts at the argument that the user gave. If that argument is absolute or leads upwards, the path
    starts at its last part, and like names are numbered. Any other absolute path keeps only its last part.
    """

    def __init__(self, arguments: Iterable[PathLike] = ()) -> None:
        self._short: dict[str, str] = {}
        uses = Counter[str]()
        for argument in dict.fromkeys(os.fspath(each).rstrip(os.sep) for each in arguments):
            path = Path(argument)
            name = path.name if path.is_absolute() or ".." in path.parts else str(path)
            uses[name] += 1
            for spelling in (argument, str(path), os.path.abspath(path)) if argument else ():
                self._short.setdefault(spelling, name if uses[name] == 1 else f"{name} ({uses[name]})")
        self._lengths = sorted(set(map(len, self._short)), reverse=True)

    def __call__(self, text: str) -> str:
        pieces, done = [], 0
        for match in _PATH_START.finditer(text):
            if match.start() >= done:
                end, short = self._shorten(text, match.start())
                pieces += [text[done : match.start()], short]
                done = end
        return "".join([*pieces, text[done:]])

    def _shorten(self, text: str, start: int) -> tuple[int, str]:
        """Returns where the hidden part of the path at `start` ends, and what stands in its place."""
        for end in (start + length for length in self._lengths):
            if text[start:end] in self._short and not text[end : end + 1].isalnum():
                return end, self._short[text[start:end]]
        folders = _FOLDERS.match(text, start)
        if folders and os.path.isdir(folders[1]):  # A caption such as /r/pics is not a path.
            return folders.end(), ""
        return start, ""


class PictureFile:
    """Holds the `data:` addresses that wait for a report, so that memory does not grow with their number.

    A picture's handle is a hash of its address. So a later run finds the picture again in the finished
    report, and no other copy of an input has to be kept.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.printed: set[int] = set()  # the handles that a page has asked for
        self._offsets: dict[int, int] = {}

    def __contains__(self, handle: int) -> bool:
        return handle in self._offsets

    def add(self, address: bytes) -> int:
        """Stores an address, and returns its handle."""
        handle = _handle(address)
        if handle not in self:
            with self.path.open("ab") as file:
                self._offsets[handle] = file.tell() + 1
                file.write(b"\n" + address)
        return handle

    def source(self, handle: int) -> str:
        """Returns the address that has this handle."""
        self.printed.add(handle)
        with self.path.open("rb") as file:
            file.seek(self._offsets[handle])
            return file.readline().decode().strip()

    def reopen(self) -> Collection[int]:
        """Finds the pictures that this file already holds, and returns their handles."""
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            for line in file:
                self._offsets[_handle(line.strip())] = file.tell() - len(line)
        return self._offsets.keys()

    def recover(self, handles: Collection[int], report: Path) -> None:
        """Finds these pictures again: in this file after a stopped run, or in a finished run's report."""
        self.reopen()
        with contextlib.suppress(FileNotFoundError), report.open("rb") as file:
            for line in file:
                for found in _ADDRESS.findall(line):
                    if _handle(found) in handles:
                        self.add(found)


def _handle(address: bytes) -> int:
    return int.from_bytes(hashlib.sha256(address).digest()[:12])


class _TemplateCache(jinja2.BytecodeCache):
    """Keeps compiled templates, since compiling them takes longer than filling them in."""

    def __init__(self) -> None:
        self._kept: dict[str, bytes] = {}

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        # Jinja itself passes over the code of another Python, or of a template that has changed.
        stored = self._kept.get(bucket.key) or cache.recall((jinja2.__version__, bucket.key))
        bucket.bytecode_from_string(stored)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        self._kept[bucket.key] = bucket.bytecode_to_string()
        cache.keep((jinja2.__version__, bucket.key), self._kept[bucket.key])


_COMPILED = _TemplateCache()


def environment(package: str, shorten: Callable[[str], str] = str) -> jinja2.Environment:
    """Returns the templates of a package and the shared ones. All text that they print passes `shorten`."""

    def finalize(value: object) -> object:
        is_text = isinstance(value, str | Path) and not isinstance(value, markupsafe.Markup)
        return shorten(str(value)) if is_text else value

    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "forensics_core")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=finalize,
        bytecode_cache=_COMPILED,
    )
    pages.filters |= {"percent": lambda share: f"{share:.0%}", "clock": clock, "score": _format_score}
    pages.globals["record"] = {"date": datetime.date.today(), "version": importlib.metadata.version("magjax")}
    return pages


def render(
    pages: jinja2.Environment, template: str, source: Callable[[int], str], /, **values: Any
) -> Iterator[str]:
    """Yields a page in pieces. Its filter `source` turns a handle into an address, and passes text on."""
    pages.filters["source"] = lambda kept: markupsafe.escape(kept if isinstance(kept, str) else source(kept))
    return pages.get_template(template).generate(**values)


def write_page(
    path: Path, pages: jinja2.Environment, template: str, source: Callable[[int], str], /, **values: Any
) -> None:
    """Writes what `render` yields."""
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(render(pages, template, source, **values))


class Report:
    """A page that is written in one go. `arguments` are the paths that the user gave: see `PathShortener`."""

    def __init__(self, package: str, template: str, arguments: Iterable[PathLike] = ()) -> None:
        self._pages = environment(package, PathShortener(arguments))
        self._template = template
        self._folder = tempfile.TemporaryDirectory()
        self._pictures = PictureFile(Path(self._folder.name, "pictures"))

    def add(self, pixels: np.ndarray, format: str = "JPEG", quality: int = 85) -> int:
        """Stores a picture, and returns the handle that the template's `source` filter takes."""
        return self._pictures.add(address(pixels, format, quality))

    def write(self, folder: Path, file_name: str = "report.html", /, **values: Any) -> None:
        """Writes the page, and frees its pictures."""
        with self._folder:
            write_page(folder / file_name, self._pages, self._template, self._pictures.source, **values)
