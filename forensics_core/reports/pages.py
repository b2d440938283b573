"""Self-contained HTML reports. Jinja escapes every value, so users' text stays text."""

import base64
import tempfile
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from input_pipeline.media.images import encode


class Report:
    """Pictures wait in a temporary file, so that memory does not grow with their number."""

    def __init__(self, package: str, template: str) -> None:
        loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, "forensics_core")])
        pages = jinja2.Environment(
            loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        pages.filters |= {"source": self._source, "percent": lambda share: f"{share:.0%}"}
        self._template = pages.get_template(template)
        self._pictures = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `write`)

    def add(self, pixels: np.ndarray, format: str = "JPEG", quality: int = 85) -> int:
        """A handle that the template's `source` filter turns into an image's address."""
        content = base64.b64encode(encode(pixels, format, quality=quality))
        start = self._pictures.tell()
        self._pictures.write(b"data:image/%s;base64,%s\n" % (format.lower().encode(), content))
        return start

    def write(self, folder: Path, file_name: str = "report.html", /, **values: Any) -> None:
        with self._pictures, (folder / file_name).open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(self._template.generate(**values))

    def _source(self, start: int) -> str:
        self._pictures.seek(start)
        return self._pictures.readline().decode().strip()
