"""Turns a plot into a report's picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure


def drawn(figure: Figure, lines: Mapping[str, Any]) -> np.ndarray:
    """uint8 (H, W, 3), with a legend of the named lines."""
    labels = [name[-30:].encode(errors="replace").decode() for name in lines]
    for text in figure.legend(lines.values(), labels, loc="outside right upper").get_texts():
        text.set_parse_math(False)  # a folder's name may hold dollar signs
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
