"""`qnetjax score` and `qnetjax filter`."""

import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from forensics_core.models.saved import SHIPPED, model_name
from forensics_core.reports import outputs
from forensics_core.reports.pages import Report
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.faces.crops import faces_in
from input_pipeline.faces.finder import Box, Finder, load_finder
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import read_upright
from input_pipeline.media.resizing import at_most
from qnetjax.quality.scorer import Scorer, read_model

Result = dict[str, Any]
_GROUP = 32  # faces that are scored together
_THUMBNAIL = 112
_MOST_SHOWN = 1000
_SMALL = 40  # pixels; a face under this scores low whatever its quality


def score(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
) -> list[Result]:
    """Scores every face, writes `results.json` and `report.html` to `out`, and returns the results.

    `cropped` says that each image is one face. A file that cannot be read has its `error` set. Raises
    `UsageError`.
    """
    survey = _Survey(outputs.inputs_for(paths, out, []), out, model, cropped, face_model)
    survey.write()
    return survey.results


def filter_faces(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    threshold: float | None = None,
    copy: bool = False,
    cropped: bool = False,
    face_model: PathLike | None = None,
) -> list[Result]:
    """As `score`, and an image is `kept` if it has a face and none scores under `threshold`.

    `small` faces beside a larger one do not count. The threshold defaults to the model's. `out/kept.txt`
    lists the images, and `copy` copies them to `out/kept/`. Raises `UsageError`.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold}.")
    inputs, copies = outputs.inputs_for(paths, out, ["kept"]), Path(out, "kept")
    if copies.exists():
        raise UsageError(f"{copies} holds an earlier run's copies. Move it away, or choose another --out.")
    survey = _Survey(inputs, out, model, cropped, face_model)
    threshold = survey.scorer.threshold if threshold is None else threshold
    for result, place in zip(survey.results, outputs.places(inputs), strict=True):
        judged = [face for face in result["faces"] if not face["small"]] or result["faces"]
        result["kept"] = min((face["quality"] for face in judged), default=-1) >= threshold
        if copy and result["kept"]:
            (copies / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(result["path"], copies / place)
    kept = [result["path"] for result in survey.results if result["kept"]]
    Path(out, "kept.txt").write_bytes(b"".join(os.fsencode(path) + b"\n" for path in kept))
    survey.write(threshold=threshold, kept=len(kept))
    return survey.results


def described(box: Box) -> Result:
    return {"box": list(box), "small": box.side < _SMALL}


class _Survey:
    """Scores the faces of some files."""

    def __init__(
        self,
        inputs: Sequence[str],
        out: PathLike,
        model: PathLike | None,
        cropped: bool,
        face_model: PathLike | None,
    ) -> None:
        finder = None if cropped else load_finder(face_model)
        self.scorer: Scorer = Scorer(read_model(model))
        self._name, self._folder = model_name(model), outputs.make_folder(out)
        self._report = Report("qnetjax", "score.html")
        self._cards: list[tuple[str, Result, int]] = []  # path, face, thumbnail
        self._waiting: list[tuple[Result, np.ndarray]] = []
        self.results = [self._examine(path, finder) for path in outputs.progress(inputs, len(inputs))]
        self._score_waiting()

    def _examine(self, path: str, finder: Finder | None) -> Result:
        try:
            found = faces_in(read_upright(path), finder, name=path)
        except BadFile as error:
            logging.getLogger("magjax").warning("%s", error)
            return {"path": path, "error": str(error), "faces": [], "note": None}
        faces = [described(face.box) for face in found]
        for face, (_, pixels, _) in zip(faces, found, strict=True):
            self._cards.append((path, face, self._report.add(at_most(pixels, _THUMBNAIL))))
            self._waiting.append((face, self.scorer.shrink(pixels)))
            if len(self._waiting) == _GROUP:
                self._score_waiting()
        return {"path": path, "error": None, "faces": faces, "note": None if faces else "No face was found."}

    def _score_waiting(self) -> None:
        if self._waiting:
            faces, shrunk = zip(*self._waiting, strict=True)
            for face, quality in zip(faces, self.scorer.predict(shrunk).quality.tolist(), strict=True):
                face["quality"] = round(quality, 4)
        self._waiting = []

    def write(self, threshold: float | None = None, kept: int | None = None) -> None:
        cards = sorted(self._cards, key=lambda card: -card[1]["quality"])
        shown = np.linspace(0, len(cards) - 1, min(len(cards), _MOST_SHOWN)).round().astype(int)
        outputs.write_results(self._folder, self._name, self.results)
        self._report.write(
            self._folder,
            model=self._name,
            shipped=self._name == SHIPPED,
            images=len(self.results),
            faces=len(cards),
            cards=[cards[index] for index in shown],
            histogram=np.histogram([card[1]["quality"] for card in cards], np.arange(21) / 20)[0].tolist(),
            faceless=[result["path"] for result in self.results if result["note"]],
            errors=[result["error"] for result in self.results if result["error"]],
            threshold=threshold,
            kept=kept,
        )
