"""Reads a user's CSV or list of files as a spreadsheet may have saved it."""

import csv
import io
import logging
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from input_pipeline.media.files import ARCHIVE_SUFFIXES

FILE_HEADINGS = ("image", "path", "file", "filename", "file_name", "name")

_NAMES = (  # A name with a picture's ending is tried first, and then any name with a number.
    re.compile(rf".+?({'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})(?=\s|$)", re.IGNORECASE),
    re.compile(r"(?=.*[^\W\d_])(.*[/\\])?[\w-]*\d{3}[\w.-]*$"),
)
_ENDINGS = IMAGE_SUFFIXES | VIDEO_SUFFIXES | ARCHIVE_SUFFIXES.keys()
_DELIMITERS = ",;\t"
_END = "end of text"  # We append this row. If it does not come back, a quote was never closed.

Rows = list[tuple[int, list[str]]]  # each row's line number and cells


class Table(NamedTuple):
    """The rows of a CSV file, by column."""

    rows: list[tuple[int, dict[str, str]]]  # a line number, and the cells of the columns that are there
    unread: list[str]  # the other headings


def read_table(path: PathLike, columns: Sequence[str]) -> Rows:
    """Returns the line number and the cells of `columns` for each row under the headings that is not empty.

    Accents are composed (NFC), since a Mac spells file names the other way. Raises `UsageError`.
    """
    table = read_columns(path, {column: (column,) for column in columns}, columns)
    return [(line, [cells[column] for column in columns]) for line, cells in table.rows]


def read_columns(path: PathLike, headings: Mapping[str, Sequence[str]], required: Collection[str]) -> Table:
    """Reads the columns whose spellings `headings` lists, best first, ignoring case and separators."""
    text, best = _text(path), None
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter, path)
        for index, (_, cells) in enumerate(rows[:100]):  # a title or notes may stand above the headings
            header = _spelled(cells)
            found = {key: next((n for n in names if n in header), "") for key, names in headings.items()}
            places = {key: header.index(name) for key, name in found.items() if name}
            if places.keys() >= set(required) and (best is None or len(places) > len(best[0])):
                best = places, header, rows[index:]
    if best is None or any(best[1].count(best[1][place]) > 1 for place in best[0].values()):
        wanted = best[0] if best else required
        names = ", ".join(headings[column][0] for column in wanted)
        noun = "columns" if len(wanted) > 1 else "column"
        raise UsageError(f"{path} needs a row that names the {noun} {names}, each once.")
    places, header, rows = best
    unread = [cell for place, cell in enumerate(rows[0][1]) if cell and place not in places.values()]
    table = Table([], unread)
    for line, cells in _closed(rows, path)[1:]:
        if _spelled(cells) == header or _is_comment(cells, len(places)):
            continue
        if any(cells[len(header) :]) or len(cells) <= max(places[column] for column in required):
            raise UsageError(f"{path}, line {line}, has {len(cells)} cells under {len(header)} headings.")
        cells += [""] * len(header)
        table.rows.append((line, {column: cells[place] for column, place in places.items()}))
    return table


def read_names(path: PathLike) -> list[str]:
    """Returns the first file name of each row of a list, without its folder. Raises `UsageError`.

    A name may lack its ending. Rows above the first name are a title or headings.
    """
    text = _text(path)
    if doubts := [each for each in text.splitlines() if re.match(r"#\S", each) and _NAMES[0].match(each)]:
        message = "Lines of %s taken for comments: %d, such as %s. If that is a file, put ./ before it."
        logging.getLogger("magjax").warning(message, path, len(doubts), doubts[0])
    readings = [
        [row for row in _rows(text, delimiter, path) if not next(filter(None, row[1])).startswith("#")]
        for delimiter in _DELIMITERS
    ]

    def merit(rows: Rows) -> tuple[int, int, int]:
        """Ranks a delimiter by the names it finds, how evenly it splits rows, and how clean the names are."""
        names = [name for _, cells in rows if (name := _name_in(cells))]
        rows = rows[-len(names) - 2 :] if names else rows  # This leaves out any title above the headings.
        split = sum(len(cells) > 1 for _, cells in rows)
        left = sum(delimiter in name for name in names for delimiter in _DELIMITERS)
        return len(names), split if 2 * split >= len(rows) else -split, -left

    rows = _closed(max(readings, key=merit), path)
    names, above = [], []
    for line, cells in rows:
        if name := _name_in(cells):
            names.append(name)
        elif not names:
            above.append(cells)
        elif cells not in above:  # files that were joined repeat their headings
            raise UsageError(f"{path}, line {line}, names no image: {', '.join(cells)!r}.")
    names = names or [cells[0] for cells in above if cells[0] and cells[0].lower() not in FILE_HEADINGS]
    if not names:
        raise UsageError(f"The list {path} names no images.")
    return [PureWindowsPath(name).name for name in names]  # This class splits at either kind of slash.


def read_paths(path: PathLike) -> Iterator[str]:
    """Yields the paths in a list of any length: one a line, or in a CSV's column. Raises `UsageError`.

    A line that is a file's path is taken as it stands. A path that leads nowhere is yielded too.
    """
    lines, heading, missing, any_found = _lines(path), None, None, False
    for number, line in lines:
        # A quoted cell may run over several lines.
        while heading and line.count('"') % 2 and (following := next(lines, None)):
            line = f"{line}\n{following[1]}"
            if len(line) > csv.field_size_limit():
                raise UsageError(f"{path}, line {number}, has a quote that is never closed.")
        text = line.replace("\ufeff", "").strip()
        if not (heading or any_found or os.path.isfile(text)) and (heading := _Heading.of(text)):
            if os.path.isdir(text):
                raise UsageError(
                    f"{path}, line {number}, may be a heading or the folder ./{text}. Reword it."
                )
            continue
        if heading and _spelled(_cells(text, heading.delimiter)) == heading.cells:
            continue
        if heading and len(heading.cells) > 1:
            text = "".join(_cells(text, heading.delimiter)[heading.place :][:1]) or text
            found = next(filter(os.path.lexists, _spellings(text)), None)
        elif not (found := next(filter(os.path.lexists, (line, *_spellings(text))), None)):
            firsts = [cell for delimiter in _DELIMITERS for cell in _cells(text, delimiter)[:1]]
            found, text = next(filter(os.path.isfile, _spellings(*firsts)), None), max(firsts, key=len)
        if found:
            any_found = True
            yield found
        elif text.strip(_DELIMITERS) and not _is_remark(text):
            if re.search("[\0\udc80-\udcff]", text):
                raise UsageError(f"{path}, line {number}, is not UTF-8 text. Save the list as UTF-8.")
            yield (missing := text)
    if not any_found:
        hint = "Relative paths start at the working directory, and a CSV needs the heading path."
        example = f", such as {missing}" if missing else ""
        raise UsageError(f"No path in the list {path} exists{example}. {hint}")


class _Heading(NamedTuple):
    """The first row of a CSV that lists paths."""

    delimiter: str
    cells: list[str]
    place: int  # the index of the column of paths

    @classmethod
    def of(cls, line: str) -> "_Heading | None":
        """Parses a line as headings, or returns None if it names no column of paths."""
        delimiter = max(_DELIMITERS, key=lambda each: len(_cells(line, each)))
        cells = _spelled(_cells(line, delimiter))
        if not any(os.path.splitext(cell)[1] in _ENDINGS for cell in cells):
            for pattern in r"\w*path", "video", *FILE_HEADINGS:
                if places := [place for place, cell in enumerate(cells) if re.fullmatch(pattern, cell)]:
                    return cls(delimiter, cells, places[0])
        return None


def _is_remark(line: str) -> bool:
    """Returns whether a line is a comment, or Excel's note of its delimiter."""
    return line.startswith(("#", "sep=")) and os.path.splitext(line)[1].lower() not in _ENDINGS


def _lines(path: PathLike) -> Iterator[tuple[int, str]]:
    try:  # A file's name may have bytes that are not UTF-8.
        with Path(path).expanduser().open(encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from enumerate((line.rstrip("\n") for line in file), 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(delimiter)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _spellings(*paths: str) -> Iterator[str]:
    """Yields each path as written, with composed and decomposed accents, and with `~` expanded."""
    for path in paths:
        yield from (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        if path.startswith("~/"):
            yield os.path.expanduser(path)


def _name_in(cells: list[str]) -> str:
    return next((found[0] for form in _NAMES for cell in cells if (found := form.match(cell))), "")


def _is_comment(cells: list[str], width: int) -> bool:
    """Returns whether a row is a comment, and not that of a file or a rater called `#1`."""
    return cells[0].startswith("#") and sum(map(bool, cells)) < max(width, 2) and not _name_in(cells)


def _spelled(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.lower()) for cell in cells]


def _text(path: PathLike) -> str:
    try:
        return unicodedata.normalize("NFC", Path(path).expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error


def _rows(text: str, delimiter: str, path: PathLike) -> Rows:
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for row in reader:
            if any(cells := [cell.replace("\ufeff", "").strip() for cell in row]):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}.") from error
    return rows


def _closed(rows: Rows, path: PathLike) -> Rows:
    if not rows or rows[-1][1] != [_END]:
        place = f"{path}, line {rows[-1][0]}," if rows else path
        raise UsageError(f"{place} has a quote that is never closed.")
    return rows[:-1]
