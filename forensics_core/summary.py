"""An evaluation's conclusion in words and its tables, for the report and `summary.csv`, `.md` and `.tex`."""

import html
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from forensics_base.locations import PathLike
from forensics_core.intervals import FEWEST
from forensics_core.reports.out_folder import write_table

Metrics = dict[str, dict[str, Any]]  # each method's entry on one set
MEAN = "(mean)"  # A set of this name is the mean of the others, and the conclusion is drawn from it alone.
_TOO_FEW = "too few"
_LATEX = {character: f"\\{character}" for character in "{}$&#_%"} | {
    **{character: f"{{{character}}}" for character in "[*"},  # After \\ they would be its options.
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "–": "--",
    "−": "$-$",
    "×": r"$\times$",
    "†": r"\dag{}",
}
_BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ýÿ]+")


@dataclass(frozen=True)
class Layout:
    """What one kind of evaluation shows."""

    tables: Mapping[str, Mapping[str, str]]  # for each caption, the title of each figure's key
    headline: Sequence[str]  # the figures whose differences get a table
    decisive: Mapping[str, str]  # the figures from which the conclusion is drawn, with their names in it
    counts: Sequence[str]
    floors: Sequence[str] = ()  # the methods that are always added
    rows_file: str = ""  # the CSV that has a row for each method and file
    distances: Sequence[str] = ()  # the figures of which less is better

    @property
    def titles(self) -> dict[str, str]:
        """The title of every figure, by its key."""
        return {key: title for titles in self.tables.values() for key, title in titles.items()}


class Cell(NamedTuple):
    """A table's cell. Only the report has room for the `detail`."""

    text: str
    detail: str = ""


@dataclass(frozen=True)
class Table:
    """A table with a row for each method, and a column for each set and figure."""

    caption: str
    columns: Sequence[tuple[str, str]]
    rows: Mapping[str, Sequence[Cell]]

    @property
    def sets(self) -> list[tuple[str, int]]:
        """Each set's name, and the number of its columns."""
        return [(name, len(list(own))) for name, own in itertools.groupby(name for name, _ in self.columns)]

    def markdown(self) -> str:
        """Returns the table under a heading, with its columns aligned for the terminal."""
        heads = ["method", *(f"{name}: {title}" for name, title in self.columns)]
        cells = [[as_markdown(text) for text in row] for row in (heads, ["---"] * len(heads), *self._texts())]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
        return "\n".join([f"## {as_markdown(self.caption)}", "", *lines])

    def latex(self) -> str:
        """Returns the table as LaTeX that needs no package."""
        sets = "".join(rf" & \multicolumn{{{span}}}{{c}}{{{as_latex(name)}}}" for name, span in self.sets)
        rows = ["method", *(title for _, title in self.columns)], *self._texts()
        heads, *body = (" & ".join(map(as_latex, row)) + r" \\" for row in rows)
        opening = (
            r"\begin{table}[ht]",
            r"\centering\footnotesize\tabcolsep=4pt",
            rf"\caption{{{as_latex(self.caption)}}}",
            rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}",
        )
        closing = r"\hline", r"\end{tabular}", r"\end{table}"
        return "\n".join([*opening, r"\hline", rf"{sets} \\", heads, r"\hline", *body, *closing])

    def _texts(self) -> list[list[str]]:
        return [[name, *(cell.text for cell in cells)] for name, cells in self.rows.items()]


@dataclass(frozen=True)
class Summary:
    """The figures of every method on every set. `warnings` end the conclusion, and `notes` follow it."""

    layout: Layout
    sets: Mapping[str, Metrics]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def methods(self) -> list[str]:
        """The methods' names, with the floors last."""
        return list(next(iter(self.sets.values())))

    @property
    def contenders(self) -> list[str]:
        """The names of the methods that are not floors."""
        return [method for method in self.methods if method not in self.layout.floors]

    def conclusion(self) -> list[str]:
        """Says for each set and decisive figure which method leads, and which differences may be chance."""
        names = [MEAN] if MEAN in self.sets else list(self.sets)
        columns = [(name, key) for name, key in self.columns(list(self.layout.decisive)) if name in names]
        # Among many comparisons some would pass by chance, so they share the 5% (Bonferroni's correction).
        level = 0.05 / max(len(columns) * len(self._pairs(floors=True)), 1)
        sentences = [self._verdict(name, key, level) for name, key in columns]
        figures = " or ".join(self.layout.decisive.values())
        for name in names:
            if name not in dict(columns):
                sentences.append(f"Nothing can be concluded on {name}, whose files give no {figures}.")
        return [*sentences, *self.warnings]

    def _verdict(self, name: str, key: str, level: float) -> str:
        entries, figure = self.sets[name], self.layout.decisive[key]
        place = "On average" if name == MEAN else f"On {name}"
        measured = [method for method in self.contenders if entries[method][key] is not None]
        certain = [method for method in measured if entries[method]["intervals"][key]]
        if not measured:
            return f"{place}, no method gave a result for {figure}."
        if not certain:
            return f"{place}, there are too few files to judge {figure}: that takes {FEWEST} of each kind."
        sign = -1 if key in self.layout.distances else 1
        best = max(certain, key=lambda method: sign * entries[method][key])
        interval = _span(entries[best]["intervals"][key], 2)
        others: dict[str, list[str]] = {}
        for other, gaps in entries[best]["differences"].items():
            others.setdefault(_comparison(gaps.get(key), level, sign), []).append(other)
        opening = f"{place}, {figure} is {entries[best][key]:.2f} for {best} (95% interval {interval})."
        return " ".join([opening, *(words.format(_in_words(named)) for words, named in others.items())])

    def figures(self) -> Iterator[Table]:
        """Yields the tables of figures. A column that no method has is left out, and so is an empty table."""
        for caption, titles in self.layout.tables.items():
            if columns := self.columns(list(titles)):
                rows = {
                    m: [figure_cell(self.sets[name][m], key) for name, key in columns] for m in self.methods
                }
                yield Table(caption, [(name, titles[key]) for name, key in columns], rows)

    def counts(self) -> Table:
        """Returns the table of how many files each method scored and skipped."""
        columns = self.columns(self.layout.counts)
        rows = {m: [Cell(str(self.sets[name][m][key])) for name, key in columns] for m in self.methods}
        return Table("Counts", [(name, key.replace("_", " ")) for name, key in columns], rows)

    def differences(self, floors: bool) -> Iterator[Table]:
        """Yields the table of paired differences, if there are any. With `floors`, those are compared too."""
        columns, rows = self.columns(self.layout.headline), {}
        for first, second in self._pairs(floors):
            gaps = [self.sets[name][first]["differences"][second].get(key) for name, key in columns]
            if any(gaps):
                rows[f"{first} − {second}"] = [_gap(gap) for gap in gaps]
        if rows:
            heads = [(name, self.layout.titles[key]) for name, key in columns]
            yield Table("Differences, with paired 95% intervals", heads, rows)

    def write(self, folder: Path) -> None:
        """Writes `summary.csv`, `summary.md` and `summary.tex`."""
        write_table(folder / "summary.csv", [self.csv_row(method) for method in self.methods])
        tables = [*self.figures(), *self.differences(floors=False)]
        markdown = ["## Conclusion", *map(as_markdown, self.conclusion()), *map(Table.markdown, tables)]
        markdown += map(as_markdown, self.notes)
        latex = [*map(Table.latex, tables), *map(as_latex, [*self.warnings, *self.notes])]
        for name, blocks in {"summary.md": markdown, "summary.tex": latex}.items():
            (folder / name).write_text("\n\n".join(blocks) + "\n", "utf-8", "replace")

    def _pairs(self, floors: bool) -> list[tuple[str, str]]:
        pairs = itertools.combinations(self.methods if floors else self.contenders, 2)
        return [(first, second) for first, second in pairs if first in self.contenders]

    def columns(self, keys: Sequence[str]) -> list[tuple[str, str]]:
        """Returns each set's name with each of the keys that some method has there."""
        return [
            (name, key)
            for name, metrics in self.sets.items()
            for key in keys
            if any(entry.get(key) is not None for entry in metrics.values())
        ]

    def csv_row(self, method: str) -> dict[str, Any]:
        """Returns a method's row of `summary.csv`."""
        row: dict[str, Any] = {"method": method}
        for name, key in self.columns([*self.layout.titles, *self.layout.counts]):
            entry = self.sets[name][method]
            row[f"{name}: {key}"] = entry[key]
            if key in self.layout.titles:
                low, high = entry["intervals"].get(key) or (None, None)
                row |= {f"{name}: {key} low": low, f"{name}: {key} high": high}
            if key in entry.get("spread", ()):
                row[f"{name}: {key} spread"] = entry["spread"][key]
        return row


def _comparison(gap: Mapping[str, Any] | None, level: float, sign: int) -> str:
    """Returns the sentence for one difference, with a place for the other methods' names."""
    if not gap or not gap["interval"]:
        return "Too few files are shared to compare it with {}."
    seeds_disagree = any(each * gap["difference"] <= 0 for each in gap.get("by_seed", ()))
    if gap["p_value"] >= level or seeds_disagree:
        return "Its difference from {} may be chance."
    return "It is better than {}." if sign * gap["difference"] > 0 else "It is worse than {}."


def _in_words(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def figure_cell(entry: Mapping[str, Any], key: str) -> Cell:
    """Returns the cell of one figure, with its spread over seeds if it has one."""
    mark = "†" if entry.get("failed") else ""  # The method lacks files that the others have.
    if entry[key] is None:
        return Cell(f"–{mark}")
    interval = entry["intervals"][key]
    spread = f" ± {entry['spread'][key]:.3f}" if key in entry.get("spread", ()) else ""
    return Cell(f"{entry[key]:.3f}{spread}{mark}", _span(interval, 2) if interval else _TOO_FEW)


def _gap(gap: Mapping[str, Any] | None) -> Cell:
    if not gap:
        return Cell("–")
    interval = _span(gap["interval"], 3, "+") if gap["interval"] else _TOO_FEW
    return Cell(f"{gap['difference']:+.3f} ({interval})".replace("-", "−"))


def _span(interval: Sequence[float], digits: int, sign: str = "") -> str:
    """Formats an interval, with more digits where rounding would leave it no width."""
    low, high = interval
    digits = next((more for more in range(digits, 9) if round(low, more) < round(high, more)), digits)
    return f"{low:{sign}.{digits}f} to {high:{sign}.{digits}f}"


def short_names(sources: Iterable[PathLike], parts: int = 2) -> list[str]:
    """Names each source by its last `parts` parts, or by more if need be. Equal names are numbered."""
    paths = [PurePath(source) for source in sources]
    for length in itertools.count(parts):
        names = [PurePath(*path.parts[-length:]).as_posix() for path in paths]
        if len(set(names)) == len(set(paths)):
            break
    numbers = (names[: index + 1].count(name) for index, name in enumerate(names))
    return [f"{name} ({n})" if n > 1 else name for name, n in zip(names, numbers, strict=True)]


def name_shortener(methods: Iterable[str]) -> Callable[[str], str]:
    """Returns a function that cuts the methods' full paths in a text to the ends that tell them apart."""
    longest_first = sorted(methods, key=len, reverse=True)
    ends = dict(zip(longest_first, short_names(longest_first, parts=1), strict=True))

    def shorten(text: str) -> str:
        for name in filter(os.path.isabs, ends):
            text = text.replace(name, ends[name])
        return text

    return shorten


def as_markdown(text: str) -> str:
    """Escapes a user's text for Markdown."""
    marks = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])"  # An underscore within a word is no mark.
    plain = " ".join(text.split()).replace("−", "-")  # It is printed, and Windows' code page has no minus.
    return re.sub(marks, r"\\\g<0>", html.escape(plain, quote=False))


def as_latex(text: str) -> str:
    """Escapes a user's text for LaTeX."""

    def spelt(found: re.Match[str]) -> str:
        """Gives XeLaTeX and LuaLaTeX the text itself, and pdfLaTeX, which would stop, its code points."""
        points = " ".join(f"U+{ord(character):04X}" for character in found[0])
        return rf"{{\ifdefined\Umathchar {found[0]}\else {points}\fi}}" if found[0].isprintable() else points

    escaped = re.sub("-(?=-)", "-\0", " ".join(text.split())).translate(str.maketrans(_LATEX | {"\0": "{}"}))
    return _BEYOND_PDFLATEX.sub(spelt, escaped)
