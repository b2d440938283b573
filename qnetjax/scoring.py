"""`qnetjax score` and `qnetjax filter`, which give each face in the inputs Q-Net's quality."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from forensics_base.locations import PathLike
from forensics_core.command import Command, Job, Outcome, Result
from forensics_core.models import SHIPPED
from forensics_core.reports.out_folder import REPORT_FILES
from forensics_core.reports.pages import address
from input_pipeline.faces.crops import crop, faces_in
from input_pipeline.faces.finder import FALLBACK, Box, Finder, finder_or_cascade
from input_pipeline.media.images import read_photo, read_upright
from input_pipeline.media.pixels import at_most, upright
from qnetjax.onnx_models import scorer_of
from qnetjax.quality_model import SHIPPED_MODELS, read_model

_GROUP = 32  # About this many faces are scored together.
_THUMBNAIL = 112
_MOST_SHOWN = 1000
_SMALL = 40  # A face under this many pixels scores low whatever its quality.


def describe_face(box: Box) -> Result:
    """Returns the fields of a face that need no model."""
    return {"box": list(box), "small": box.side < _SMALL}


@dataclass
class _Faces:
    """Holds what is needed of a photo's faces, in little memory."""

    note: str | None
    faces: list[Result]
    sides: list[int]
    thumbnails: list[np.ndarray]
    shrunk: list[np.ndarray]


@dataclass
class Score(Command):
    """Scores every face."""

    name = "qnetjax score"
    shipped = SHIPPED_MODELS
    template: ClassVar[str | None] = "score.html"

    cropped: bool
    face_model: PathLike | None

    def blank(self) -> Result:
        return {"faces": []}

    def load(self) -> None:
        self._finder: Finder | None = None
        self._fell_back = False
        if not self.cropped:
            self._finder, self._fell_back = finder_or_cascade(self.face_model)
        self._scorer = scorer_of(read_model(self.model))
        self._ahead: dict[str, _Faces | None] = {}

    def examine(self, job: Job) -> tuple[Result, Result]:
        if job.path not in self._ahead:
            self._look_ahead([job.path, *job.upcoming])
        if (found := self._ahead.pop(job.path)) is None:
            self._rate([found := self._find(job.path)])  # It is redone alone, so a fault is surely its own.
        job.note = found.note
        card = {"thumbnails": [job.keep(picture) for picture in found.thumbnails], "sides": found.sides}
        notes = [] if found.faces else ["No face was found."]
        if self._fell_back:
            notes.append(FALLBACK)
        return {"faces": found.faces, "note": " ".join(notes)}, card

    def _look_ahead(self, paths: list[str]) -> None:
        """Scores several files together, since one face wastes most of a batch. One that fails gets None."""
        self._ahead = {}
        batch: dict[str, _Faces] = {}
        for path in paths:
            self._ahead[path] = None
            with suppress(Exception):
                batch[path] = self._find(path)
            if sum(len(found.faces) for found in batch.values()) >= _GROUP:
                break
        with suppress(Exception):
            self._rate(list(batch.values()))
            self._ahead |= batch

    def _find(self, path: str) -> _Faces:
        photo = read_photo(path)
        found = faces_in(upright(photo.pixels, photo.orientation), self._finder, name=path)
        return _Faces(
            photo.note,
            [describe_face(face.box) for face in found],
            [len(face.pixels) for face in found],
            [at_most(face.pixels, _THUMBNAIL).copy() for face in found],  # A view would keep the photo.
            [self._scorer.shrink(face.pixels) for face in found],
        )

    def _rate(self, batch: list[_Faces]) -> None:
        if faces := [face for found in batch for face in found.faces]:
            qualities = self._scorer.predict([pixels for found in batch for pixels in found.shrunk]).quality
            for face, quality in zip(faces, qualities.tolist(), strict=True):
                face["quality"] = round(quality, 4)

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        cards = [
            (card["path"], face, picture, card.get("kept"))
            for card in outcome.cards
            for face, picture in zip(card["faces"], card["thumbnails"], strict=True)
        ]
        cards.sort(key=lambda card: -card[1]["quality"])
        shown = []
        for index in np.linspace(0, len(cards) - 1, min(len(cards), _MOST_SHOWN)).round().astype(int):
            path, face, picture, kept = cards[index]
            if picture not in outcome.pictures:  # The run that is being resumed showed other faces.
                pixels = crop(read_upright(path), Box(*face["box"])).pixels
                picture = outcome.pictures.add(address(at_most(pixels, _THUMBNAIL)))
            shown.append((path, face, picture, kept))
        return {
            "shipped": self.model_name() == SHIPPED,
            "faces": len(cards),
            "cards": shown,
            "histogram": np.histogram([card[1]["quality"] for card in cards], np.arange(21) / 20)[0].tolist(),
            "faceless": [card["path"] for card in outcome.cards if not card["faces"]],
            "threshold": None,
            "fallback": FALLBACK if any(FALLBACK in (card["note"] or "") for card in outcome.cards) else None,
        }


@dataclass
class Filter(Score):
    """Keeps the images whose faces all reach a quality."""

    name = "qnetjax filter"
    files = (*REPORT_FILES, "kept.txt")
    writing_flags = ("copy",)

    threshold: float | None
    copy: bool

    def subfolders(self) -> dict[str, list[str]]:
        return {"kept": [""] if self.copy else []}

    def blank(self) -> Result:
        return super().blank() | {"kept": False}

    def load(self) -> None:
        super().load()
        self._lowest = self._scorer.threshold if self.threshold is None else self.threshold

    def examine(self, job: Job) -> tuple[Result, Result]:
        found, card = super().examine(job)
        judged = [face for face in found["faces"] if not face["small"]] or found["faces"]
        kept = bool(min((face["quality"] for face in judged), default=-1) >= self._lowest)
        if kept and self.copy:
            shutil.copy2(job.path, job.output(f"kept/{job.place}"))
        return found | {"kept": kept}, card

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        kept = [result["path"] for result in outcome.results if result["kept"]]
        if not outcome.pending:  # A list cannot say that it is incomplete.
            (draft / "kept.txt").write_bytes(b"".join(os.fsencode(path) + b"\n" for path in kept))
        return super().finish(outcome, draft) | {"threshold": self._lowest, "kept": kept}
