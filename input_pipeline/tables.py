"""Reads a user's CSV as a spreadsheet may have saved it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UsageError
from input_pipeline.files import PathLike


def read_table(path: PathLike, columns: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Each row that is not empty: its line number, and its cells of `columns`. Raises `UsageError`."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [
                (reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()
            ]
        except csv.Error as error:
            raise UsageError(f"{path}, line {reader.line_num}: {error}.") from error
        header = [cell.lower() for cell in rows[0][1]] if rows else []
        if all(header.count(column) == 1 for column in columns):
            for line, cells in rows:
                if any(cells[len(header) :]) or len(cells) <= max(map(header.index, columns)):
                    raise UsageError(
                        f"{path}, line {line}, has {len(cells)} cells under {len(header)} headings."
                    )
            return [(line, [cells[header.index(column)] for column in columns]) for line, cells in rows[1:]]
    raise UsageError(
        f"{path} must start with a row that names the columns {' and '.join(columns)}, each once."
    )
