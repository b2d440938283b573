"""Self-contained HTML reports. Jinja escapes every value, so users' text stays text."""

import base64
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from input_pipeline.media.images import encode


def address(pixels: np.ndarray, format: str = "JPEG", quality: int = 85) -> bytes:
    """A picture as a `data:` address, on one line."""
    content = base64.b64encode(encode(pixels, format, quality=quality))
    return b"data:image/%s;base64,%s" % (format.lower().encode(), content)


def write_page(
    path: Path, package: str, template: str, source: Callable[[int], str], /, **values: Any
) -> None:
    """`source` is the template's filter from a picture's handle to its address."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "forensics_core")])
    pages = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    pages.filters |= {"source": source, "percent": lambda share: f"{share:.0%}"}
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
