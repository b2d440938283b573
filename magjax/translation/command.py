"""`magjax translate`."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from forensics_core.models.saved import Saved, model_name
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.media.files import PathLike
from input_pipeline.media.resizing import at_most
from input_pipeline.media.video import SUFFIXES, Frame, Frames, is_photo, write_video
from magjax.translation.translator import Translator

_SIZES = range(32, 1025)
_SHOWN = 600


def translate(
    paths: PathLike | Iterable[PathLike], out: PathLike, model: PathLike, *, size: int | None = None
) -> list[dict[str, Any]]:
    """Writes `translated/`, `results.json` and `report.html` to `out`, and returns the results.

    Photos and videos keep their shape, with a short side of `size`, or that of training. Raises `UsageError`.
    """
    if size is not None and size not in _SIZES:
        raise UsageError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {size}.")
    inputs = outputs.inputs_for(paths, out, ["translated"], SUFFIXES)
    saved = Saved.read(model, ["translation"])
    translator, folder, report = (
        Translator(saved, size),
        outputs.make_folder(out),
        Report("magjax", "translate.html"),
    )
    results: list[dict[str, Any]] = []
    cards = []
    for path, place in outputs.progress(zip(inputs, outputs.places(inputs), strict=True), len(inputs)):
        frames = Frames(path)
        try:
            name, first = _write(frames, translator, folder, f"translated/{place}", is_photo(path))
        except BadFile as error:
            results.append({"path": path, "error": str(error), "translated": None})
        else:
            results.append({"path": path, "error": frames.fault, "translated": name})
            cards.append((path, name, [report.add(at_most(picture, _SHOWN)) for picture in first]))
        if results[-1]["error"]:
            logging.getLogger("magjax").warning("%s", results[-1]["error"])
    outputs.write_results(folder, model_name(model), results)
    errors = [result["error"] for result in results if result["error"]]
    report.write(folder, model=model_name(model), step=saved.step, cards=cards, errors=errors)
    return results


def _write(
    frames: Frames, translator: Translator, folder: Path, name: str, photo: bool
) -> tuple[str, tuple[np.ndarray, np.ndarray]]:
    """The file's name, and the first frame before and after."""
    stream = iter(frames)
    start, before = next(stream)
    after = translator(before)
    if photo:
        return outputs.write_picture(folder, f"{name}.png", after), (before, after)

    def translated() -> Iterator[Frame]:
        yield start, after
        yield from ((time, translator(pixels)) for time, pixels in stream)

    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_video(folder / f"{name}.mp4", translated())
    return f"{name}.mp4", (before, after)
