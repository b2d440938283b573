"""Formats the tables and intervals that the scripts print."""

from collections.abc import Mapping
from typing import Any

from scipy.stats import binomtest


def as_text(heading: str, rows: Mapping[str, Mapping[str, Any]], titles: Mapping[str, str]) -> str:
    """Returns a Markdown table of the figures in `titles` that some row has."""
    keys = [key for key in titles if any(figures[key] is not None for figures in rows.values())]
    cells = [[heading, *(titles[key] for key in keys)], ["---"] * (1 + len(keys))]
    for name, figures in rows.items():
        cells.append([name, *("" if figures[key] is None else f"{figures[key]:.3f}" for key in keys)])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def wilson(share: float, count: int) -> list[float]:
    """Returns Wilson's 95% interval of a share, as the manual's tables of false alarms give it."""
    return list(binomtest(round(share * count), count).proportion_ci(method="wilson"))
