"""`magjax retouch`: shows what a run's retoucher has learnt."""

import logging
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from forensics_core.models.saved import model_name
from forensics_core.nn.layers import from_bytes, to_bytes
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import read_photo, upright
from input_pipeline.media.resizing import resize
from magjax.detection.models import read_model
from magjax.networks import retoucher as network

_GAIN = 8  # of the difference in the report


def retouch(paths: PathLike | Iterable[PathLike], out: PathLike, model: PathLike) -> list[dict[str, Any]]:
    """Writes `retouched/`, `attention/`, `results.json` and `report.html` to `out`, and returns the results.

    Pictures have the square size that the retoucher was trained at. Raises `UsageError`.
    """
    inputs = outputs.inputs_for(paths, out, ["retouched", "attention"])
    saved = read_model(model)
    if "retoucher" not in saved.weights:
        raise UsageError(f"The model {model_name(model)} has no retoucher. Give --model a run that has one.")
    size, retoucher = saved.config["data"]["size"], network.build_retoucher(saved.config["retoucher"])
    params = jax.device_put(saved.weights["retoucher"])
    paint = jax.jit(lambda params, pixels: network.retouch(retoucher, params, from_bytes(pixels[None])))

    folder, report = outputs.make_folder(out), Report("magjax", "retouch.html")
    results: list[dict[str, Any]] = []
    cards = []
    for path, name in outputs.progress(zip(inputs, outputs.places(inputs, ".png"), strict=True), len(inputs)):
        try:
            photo = read_photo(path)
        except BadFile as error:
            logging.getLogger("magjax").warning("%s", error)
            results.append({"path": path, "error": str(error), "retouched": None, "attention": None})
            continue
        pixels = resize(photo.pixels, size, size)
        retouched, alpha = paint(params, pixels)
        before, after, attention = (
            upright(np.asarray(picture), photo.orientation)
            for picture in (pixels, to_bytes(retouched[0]), to_bytes(2 * alpha[0, ..., 0] - 1))
        )
        written = {
            kind: outputs.write_picture(folder, f"{kind}/{name}", picture)
            for kind, picture in (("retouched", after), ("attention", attention))
        }
        results.append({"path": path, "error": None, **written})
        difference = (_GAIN * np.abs(after.astype(int) - before)).clip(0, 255).astype(np.uint8)
        pictures = {
            "Input": before,
            "Retouched": after,
            "Attention α": attention,
            f"Change ×{_GAIN}": difference,
        }
        cards.append((path, {title: report.add(picture) for title, picture in pictures.items()}))

    outputs.write_results(folder, model_name(model), results)
    errors = [result["error"] for result in results if result["error"]]
    report.write(folder, model=model_name(model), step=saved.step, cards=cards, errors=errors)
    return results
