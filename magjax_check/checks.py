"""The checks. A model is loaded when the first file needs it."""

import os
import re
from pathlib import Path
from typing import cast

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.models.saved import SHIPPED
from forensics_core.reports.findings import Finding
from forensics_core.reports.journal import fingerprint
from forensics_core.reports.media import Clip, Still
from forensics_core.reports.out_folder import digest
from forensics_core.reports.per_file import Job, Result
from forensics_core.reports.provenance import Provenance
from input_pipeline.faces.finder import CASCADE, finder_kind, load_finder
from input_pipeline.faces.tracking import RATE
from magjax.detection import command as splices
from magjax.detection import models
from magjax_check import generated
from qnetjax.video import detection as swaps
from qnetjax.video.model import SHIPPED_FOLDER, VideoModel, read_model


class OneCheck:
    """Making one raises `UsageError` if its flag is wrong, and `load` if its model cannot be had."""

    takes_videos = False
    fingerprint = ""  # it changes when the model does

    def load(self) -> None:
        pass

    def __call__(self, media: Still | Clip, job: Job) -> Finding:
        raise NotImplementedError

    def about(self) -> Result:
        """For `findings.page`, once it is loaded."""
        raise NotImplementedError


class Located(OneCheck):
    """A splice model or a method: pixels in, map out."""

    def __init__(self, name: str) -> None:
        self._name, self._model = name, SHIPPED if name == "splice" else name
        self.fingerprint = fingerprint(models.SHIPPED_FOLDER) if name == "splice" else ""

    def load(self) -> None:
        self._method = models.load_method(self._model)

    def __call__(self, media: Still | Clip, job: Job) -> Finding:
        name = f"maps/{job.place}.{self._name}.png"
        return splices.locate(self._name, self._method, cast(Still, media).photo, job, name)[1]

    def about(self) -> Result:
        return splices.about(self._method, self.fingerprint)


class Generated(OneCheck):
    def __init__(self, model: PathLike | None) -> None:
        self._model = model and os.fspath(model)
        if self._model and (file := Path(self._model, generated.FILE)).is_file():
            self.fingerprint = digest(file)
        elif self._model and (
            os.path.exists(self._model) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", self._model)
        ):
            raise UsageError(
                f"--generated_model={model} is no folder with a {generated.FILE}, and no name on the hub."
            )

    def load(self) -> None:
        self._score = generated.load(self._model) if self._model else None

    def __call__(self, media: Still | Clip, job: Job) -> Finding:
        if not self._score:
            return Finding.unjudged("The pixels were not checked for generation.")
        note = "A higher score is more like a generated picture. With no known error rates, it flags nothing."
        return Finding(
            {"flagged": None, "score": round(self._score(cast(Still, media).pixels), 4), "note": note}, {}
        )

    def about(self) -> Result:
        return {"model": self._model, "fingerprint": self.fingerprint}


class Faces(OneCheck):
    takes_videos = True

    def __init__(self, face_model: PathLike | None) -> None:
        if face_model and os.fspath(face_model) != CASCADE:
            load_finder(face_model)
        self._face_model, self.fingerprint, self.rate = face_model, fingerprint(SHIPPED_FOLDER), RATE

    def load(self) -> None:
        self._finder = load_finder(self._face_model)
        self._detector = VideoModel(read_model(None))
        self.rate = self._detector.rate

    def __call__(self, media: Still | Clip, job: Job) -> Finding:
        return swaps.judge_faces(media, self._finder, self._detector, job)[1]

    def about(self) -> Result:
        return swaps.about(SHIPPED, self.fingerprint, finder_kind(self._face_model))


class Claimed(OneCheck):
    takes_videos = True

    def __init__(self, trust: PathLike | None) -> None:
        self._provenance, self._trust = Provenance(trust), trust
        self.fingerprint = digest(trust) if trust else ""

    def __call__(self, media: Still | Clip, job: Job) -> Finding:
        return self._provenance(job, media.photo)

    def about(self) -> Result:
        return {"trust": self._trust and os.fspath(self._trust), "fingerprint": self.fingerprint}
