"""Self-contained HTML reports. Jinja escapes every value, so users' text stays text."""

import base64
import datetime
import importlib.metadata
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from forensics_core.models import cache
from forensics_core.reports.ranking import THRESHOLD
from input_pipeline.media.images import encode


def address(pixels: np.ndarray, format: str = "JPEG", quality: int = 85) -> bytes:
    """A picture as a `data:` address, on one line."""
    return data_address(encode(pixels, format, quality=quality), f"image/{format.lower()}")


def data_address(content: bytes, kind: str) -> bytes:
    return b"data:%s;base64,%s" % (kind.encode(), base64.b64encode(content))


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return (
        f"{minutes:.0f}:{rest:04.1f}"
        if minutes < 60
        else f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:04.1f}"
    )


def _score(score: float) -> str:
    """With more digits where two would put a flagged score on the threshold."""
    return f"{score:.{4 if score > THRESHOLD >= round(score, 2) else 2}f}"


class _Compiled(jinja2.BytecodeCache):
    """Compiling the templates takes longer than filling them in, and a process may write many reports."""

    def __init__(self) -> None:
        self._kept: dict[str, bytes] = {}

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.bytecode_from_string(self._kept.get(bucket.key) or cache.recall(self._key(bucket)))

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        self._kept[bucket.key] = bucket.bytecode_to_string()
        cache.keep(self._key(bucket), self._kept[bucket.key])

    def _key(self, bucket: jinja2.bccache.Bucket) -> tuple[str, str]:
        """Jinja itself passes over the code of another Python, or of a template that has changed."""
        return jinja2.__version__, bucket.key


_COMPILED = _Compiled()


def environment(package: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "forensics_core")])
    pages = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        bytecode_cache=_COMPILED,
    )
    pages.filters |= {"percent": lambda share: f"{share:.0%}", "clock": clock, "score": _score}
    pages.globals["record"] = {"date": datetime.date.today(), "version": importlib.metadata.version("magjax")}
    return pages


def write_page(
    path: Path, package: str, template: str, source: Callable[[int], str], /, **values: Any
) -> None:
    """`source` is the template's filter from a picture's handle to its address. An address stays as it is."""
    pages = environment(package)
    pages.filters["source"] = lambda kept: kept if isinstance(kept, str) else source(kept)
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(pages.get_template(template).generate(**values))


class Report:
    """Pictures wait in a temporary file, so that memory does not grow with their number."""

    def __init__(self, package: str, template: str) -> None:
        self._template = package, template
        self._pictures = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `write`)

    def add(self, pixels: np.ndarray, format: str = "JPEG", quality: int = 85) -> int:
        """A handle that the template's `source` filter turns into an image's address."""
        start = self._pictures.tell()
        self._pictures.write(address(pixels, format, quality) + b"\n")
        return start

    def write(self, folder: Path, file_name: str = "report.html", /, **values: Any) -> None:
        with self._pictures:
            write_page(folder / file_name, *self._template, self._source, **values)

    def _source(self, start: int) -> str:
        self._pictures.seek(start)
        return self._pictures.readline().decode().strip()
