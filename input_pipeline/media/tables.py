"""Reads a user's CSV as a spreadsheet may have saved it."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UsageError
from input_pipeline.media.files import PathLike


def read_table(path: PathLike, columns: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Each row under the headings that is not empty: its line number, and its cells of `columns`.

    Accents are composed (NFC), since a Mac spells file names the other way. Raises `UsageError`.
    """
    try:
        text = unicodedata.normalize("NFC", Path(path).read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    for delimiter in ",;\t":
        rows = iter(_rows(text, delimiter, path))
        for _, cells in rows:  # a title may stand above the headings
            header = [cell.lower() for cell in cells]
            if all(header.count(column) == 1 for column in columns):
                places = [header.index(column) for column in columns]
                found = []
                for line, cells in rows:
                    if any(cells[len(header) :]) or len(cells) <= max(places):
                        raise UsageError(
                            f"{path}, line {line}, has {len(cells)} cells under {len(header)} headings."
                        )
                    found.append((line, [cells[place] for place in places]))
                return found
    raise UsageError(f"{path} needs a row that names the columns {', '.join(columns)}, each once.")


def _rows(text: str, delimiter: str, path: PathLike) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}.") from error
