"""From the figures of several sets to the tables of a paper: `summary.csv`, `.md` and `.tex`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forensics_core.reports import outputs
from forensics_core.tables import Cell, Table, as_latex, as_markdown

Metrics = dict[str, dict[str, Any]]  # each method's figures on one set
Titles = Mapping[str, str]  # of figures, by key


@dataclass(frozen=True)
class Layout:
    """What one kind of evaluation shows."""

    tables: Mapping[str, Titles]  # by caption
    counts: Sequence[str] = ()
    headline: Sequence[str] = ()  # the figures whose paired differences the summary has
    floors: Sequence[str] = ()  # methods that are always added

    @property
    def titles(self) -> Titles:
        return {key: title for titles in self.tables.values() for key, title in titles.items()}


@dataclass(frozen=True)
class Summary:
    layout: Layout
    sets: Mapping[str, Metrics]
    notes: Sequence[str] = ()

    @property
    def methods(self) -> list[str]:
        return list(next(iter(self.sets.values())))

    def figures(self) -> list[Table]:
        """A column that no method has is left out, and so is a table without columns."""
        tables = []
        for caption, titles in self.layout.tables.items():
            if columns := self._columns(list(titles)):
                rows = [
                    (m, [_figure(self.sets[name][m], key) for name, key in columns]) for m in self.methods
                ]
                tables.append(Table(caption, [(name, titles[key]) for name, key in columns], rows))
        return tables

    def counts(self) -> Table:
        columns = self._columns(self.layout.counts)
        rows = [(m, [Cell(str(self.sets[name][m][key])) for name, key in columns]) for m in self.methods]
        return Table("Counts", [(name, key.replace("_", " ")) for name, key in columns], rows)

    def differences(self, floors: bool) -> list[Table]:
        """One table, or none if there is nothing to compare. With `floors`, each method meets those too."""
        columns, rows = self._columns(self.layout.headline), []
        for first, second in itertools.combinations(self.methods, 2):
            gaps = [self.sets[s][first].get("differences", {}).get(second, {}).get(key) for s, key in columns]
            if any(gaps) and (first if floors else second) not in self.layout.floors:
                rows.append((f"{first} − {second}", list(map(_gap, gaps))))
        heads = [(name, self.layout.titles[key]) for name, key in columns]
        return [Table("Differences, with paired 95% intervals", heads, rows)] if rows else []

    def write(self, folder: Path) -> None:
        outputs.write_table(folder / "summary.csv", [self._row(method) for method in self.methods])
        tables = [*self.figures(), *self.differences(floors=False)]
        parts = {
            "md": [*map(Table.markdown, tables), *map(as_markdown, self.notes)],
            "tex": [*map(Table.latex, tables), *map(as_latex, self.notes)],
        }
        for ending, blocks in parts.items():
            (folder / f"summary.{ending}").write_text("\n\n".join(blocks) + "\n", "utf-8", "replace")

    def _columns(self, keys: Sequence[str]) -> list[tuple[str, str]]:
        return [
            (name, key)
            for name, metrics in self.sets.items()
            for key in keys
            if any(figures.get(key) is not None for figures in metrics.values())
        ]

    def _row(self, method: str) -> dict[str, Any]:
        row: dict[str, Any] = {"method": method}
        for name, key in self._columns([*self.layout.titles, *self.layout.counts]):
            figures = self.sets[name][method]
            row[f"{name}: {key}"] = figures[key]
            if key in self.layout.titles and "intervals" in figures:
                ends = _interval(figures, key) or (None, None)
                row |= dict(zip((f"{name}: {key} low", f"{name}: {key} high"), ends, strict=True))
        return row


def _interval(figures: Mapping[str, Any], key: str) -> Any:
    rate = figures.get("rates", {}).get(key)
    return rate["interval"] if rate else figures.get("intervals", {}).get(key)


def _figure(figures: Mapping[str, Any], key: str) -> Cell:
    """† marks a method that lacks items which the others have."""
    mark = "†" * bool(figures.get("failed"))
    if figures[key] is None:
        return Cell(f"–{mark}")
    interval = _interval(figures, key)
    return Cell(f"{figures[key]:.3f}{mark}", "{:.2f} to {:.2f}".format(*interval) if interval else "")


def _gap(gap: Mapping[str, Any] | None) -> Cell:
    text = "{:+.3f} ({:+.3f} to {:+.3f})".format(gap["difference"], *gap["interval"]) if gap else "–"
    return Cell(text.replace("-", "−"))
