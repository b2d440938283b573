"""`magjax detect`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from forensics_core.models.saved import SHIPPED, model_name
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from forensics_core.reports.ranking import THRESHOLD
from forensics_core.versioned import read_versioned
from input_pipeline.errors import BadFile
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import Photo, read_photo, upright
from input_pipeline.media.resizing import at_most
from magjax.detection.interface import METHODS, Method
from magjax.detection.models import SHIPPED_FOLDER, load_method
from magjax.detection.regions import flagged_regions, overlay, to_grey

_SHOWN, _SHOWN_SMALL = 900, 450  # the longest side of the report's pictures
_MOST_SHOWN = 200  # photos; a browser gives up on a page of a thousand


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    second_opinions: bool = False,
) -> list[dict[str, Any]]:
    """Writes `maps/`, `results.json` and `report.html` to `out`, and returns the results.

    A file that cannot be read has its `error` set. `second_opinions` adds NOI, CFA and DCT to the report.
    Raises `UsageError`.
    """
    inputs = outputs.inputs_for(paths, out, ["maps"])
    detector, name, folder = load_method(model), model_name(model), outputs.make_folder(out)
    report, cards = Report("magjax", "detect.html"), []
    results: list[dict[str, Any]] = []
    for path, picture in outputs.progress(
        zip(inputs, outputs.places(inputs, ".png"), strict=True), len(inputs)
    ):
        try:
            photo = read_photo(path)
        except BadFile as error:
            logging.getLogger("magjax").warning("%s", error)
            results.append({"path": path, "error": str(error), "score": None, "map": None, "regions": []})
            continue
        found, pictures = _examine(photo, detector, folder, f"maps/{picture}", report)
        results.append({"path": path, "error": None, **found})
        opinions = _opinions(photo, report) if second_opinions else {}
        cards.append(results[-1] | pictures | {"exif": photo.exif, "opinions": opinions})
        del photo  # or two large photos would be in memory at once

    outputs.write_results(folder, name, results)
    report.write(
        folder,
        model=name,
        cards=sorted(cards, key=lambda card: -card["score"]),
        most_shown=_MOST_SHOWN,
        errors=[result["error"] for result in results if result["error"]],
        threshold=THRESHOLD,
        calibration=getattr(detector.function, "calibration", {}),
        measured=read_versioned(SHIPPED_FOLDER / "measured.json", 1) if name == SHIPPED else None,
    )
    return results


def _examine(
    photo: Photo, detector: Method, folder: Path, name: str, report: Report
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A result's fields, and what only the report needs."""
    detection = detector.examine(photo.pixels, photo.orientation)
    grey = to_grey(detection.map)
    found = {
        "score": round(detection.score, 4),
        "map": outputs.write_picture(folder, name, grey),
        "regions": flagged_regions(grey),
    }
    return found, {
        "size": grey.shape[::-1],
        "photo": report.add(upright(at_most(photo.pixels, _SHOWN), photo.orientation)),
        "overlay": report.add(overlay(at_most(grey, _SHOWN)), "PNG"),
    }


def _opinions(photo: Photo, report: Report) -> dict[str, int]:
    return {
        name: report.add(
            at_most(to_grey(METHODS[name].examine(photo.pixels, photo.orientation).map), _SHOWN_SMALL)
        )
        for name in ("noi", "cfa", "dct")
    }
