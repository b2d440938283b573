"""Tables with methods as rows and sets as columns, as Markdown and LaTeX. Users' names stay text in both."""

import html
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_LATEX = {character: f"\\{character}" for character in "{}$&#_%"} | {
    **{character: f"{{{character}}}" for character in "[*"},  # after \\ they would be its options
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


class Cell(NamedTuple):
    text: str
    detail: str = ""  # for which only the report has room


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[tuple[str, str]]  # a set and a figure
    rows: Sequence[tuple[str, Sequence[Cell]]]

    @property
    def sets(self) -> list[tuple[str, int]]:
        """Each with the number of its columns."""
        return [(name, len(list(own))) for name, own in itertools.groupby(name for name, _ in self.columns)]

    def markdown(self) -> str:
        heads = ["method", *(f"{name}: {title}" for name, title in self.columns)]
        cells = [[as_markdown(text) for text in row] for row in (heads, ["---"] * len(heads), *self._texts())]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
        return "\n".join([f"## {as_markdown(self.caption)}", "", *lines])

    def latex(self) -> str:
        """It needs no package."""
        sets = "".join(rf" & \multicolumn{{{span}}}{{c}}{{{as_latex(name)}}}" for name, span in self.sets)
        rows = ["method", *(title for _, title in self.columns)], *self._texts()
        heads, *body = (" & ".join(map(as_latex, row)) + r" \\" for row in rows)
        opening = (
            r"\begin{table}[ht]",
            r"\centering\footnotesize\tabcolsep=4pt",
            rf"\caption{{{as_latex(self.caption)}}}",
        )
        tabular = rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}", r"\hline", rf"{sets} \\", heads
        return "\n".join([*opening, *tabular, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}"])

    def _texts(self) -> list[list[str]]:
        return [[name, *(cell.text for cell in cells)] for name, cells in self.rows]


def as_markdown(text: str) -> str:
    marks = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])"  # an underscore within a word is no mark
    plain = " ".join(text.split()).replace("−", "-")  # it is printed, and Windows' code page has no minus
    return re.sub(marks, r"\\\g<0>", html.escape(plain, quote=False))


def as_latex(text: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        """XeLaTeX and LuaLaTeX take any script. pdfLaTeX would stop, so it gets the code points."""
        points = " ".join(f"U+{ord(character):04X}" for character in found[0])
        return rf"{{\ifdefined\Umathchar {found[0]}\else {points}\fi}}" if found[0].isprintable() else points

    escaped = re.sub("-(?=-)", "-\0", " ".join(text.split())).translate(str.maketrans(_LATEX | {"\0": "{}"}))
    return _BEYOND_PDFLATEX.sub(spelt, escaped)
