"""`qnetjax detect`."""

import logging
from collections.abc import Iterable

from forensics_core.models.saved import SHIPPED, model_name
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from forensics_core.reports.ranking import THRESHOLD
from forensics_core.versioned import read_versioned
from input_pipeline.errors import BadFile
from input_pipeline.faces.finder import load_finder
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.files import PathLike
from input_pipeline.media.video import SUFFIXES, Frames
from qnetjax.video.drawing import draw_copy
from qnetjax.video.model import SHIPPED_FOLDER, VideoModel, read_model
from qnetjax.video.people import Result, examine

_MOST_CELLS = 200  # of a timeline


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    draw: bool = False,
) -> list[Result]:
    """Looks for swapped faces in videos and photos. Writes `results.json` and `report.html` to `out`.

    `draw` adds copies with boxes in `out/drawn/`. A damaged video has its `error` set, and the results of
    what could be read. Raises `UsageError`.
    """
    inputs = outputs.inputs_for(paths, out, ["drawn"], SUFFIXES)
    finder = None if cropped else load_finder(face_model)
    detector, name, folder = VideoModel(read_model(model)), model_name(model), outputs.make_folder(out)
    report, results, cards = Report("qnetjax", "detect.html"), [], []
    for path, place in outputs.progress(zip(inputs, outputs.places(inputs), strict=True), len(inputs)):
        frames, result = Frames(path, RATE), {"path": path, "error": None, "drawn": None}
        try:
            found, thumbnails = examine(frames, finder, detector, report.add)
        except BadFile as error:
            result |= {"error": str(error), "score": None, "note": None, "seconds": None, "tracks": []}
        else:
            result |= found | {"error": frames.fault}
            if draw:
                result["drawn"] = draw_copy(path, found["tracks"], folder, f"drawn/{place}")
            people = [
                track | {"thumbnails": thumbnails[track["id"]], "timeline": _timeline(track, frames.seconds)}
                for track in sorted(found["tracks"], key=_highest_first)
            ]
            cards.append(result | {"tracks": people})
        if result["error"]:
            logging.getLogger("magjax").warning("%s", result["error"])
        results.append(result)

    outputs.write_results(folder, name, results)
    report.write(
        folder,
        model=name,
        cards=sorted(cards, key=_highest_first),
        errors=[result["error"] for result in results if result["seconds"] is None],
        threshold=THRESHOLD,
        measured=read_versioned(SHIPPED_FOLDER / "measured.json", 1) if name == SHIPPED else None,
    )
    return results


def _highest_first(item: Result) -> float:
    return 1 if item["score"] is None else -item["score"]


def _timeline(track: Result, seconds: float) -> list[Result]:
    """Cells in which the face is seen, with their place as shares of the video and their highest score."""
    count = min(int(seconds * RATE) + 1, _MOST_CELLS)
    length, cells = max(seconds + 1e-2, count / RATE), dict[int, list[float]]()
    for box in track["boxes"]:
        scores = cells.setdefault(int((box["time"] + 2e-3) / length * count), [])
        scores += [] if box["score"] is None else [box["score"]]
    return [
        {
            "left": cell / count,
            "width": 1 / count,
            "time": cell / count * length,
            "score": max(scores, default=None),
        }
        for cell, scores in cells.items()
    ]
