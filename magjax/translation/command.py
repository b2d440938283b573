"""`magjax translate`."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from forensics_core.models.saved import Saved
from forensics_core.reports.per_file import Command, Job, Outcome, Result
from input_pipeline.media.resizing import at_most
from input_pipeline.media.video import SUFFIXES, Frames
from magjax.translation.translator import Translator

_SHOWN = 600


@dataclass
class Translate(Command):
    name, template, suffixes = "magjax translate", "translate.html", SUFFIXES

    size: int | None

    def subfolders(self) -> dict[str, list[str]]:
        return {"translated": [".png", ".mp4"]}

    def blank(self) -> Result:
        return {"translated": None}

    def load(self) -> None:
        saved = Saved.read(self.model, ["translation"])
        self._translator, self._step = Translator(saved, self.size), saved.step

    def examine(self, job: Job) -> tuple[Result, Result]:
        frames = Frames(job.path)
        stream = iter(frames)
        start, before = next(stream)
        after = self._translator(before)
        rest = ((time, self._translator(pixels)) for time, pixels in stream)
        name = job.write_copy("translated", itertools.chain([(start, after)], rest))
        job.note = frames.note
        shown = {"before": job.keep(at_most(before, _SHOWN)), "after": job.keep(at_most(after, _SHOWN))}
        return {"error": frames.fault, "translated": name}, shown

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        return {"step": self._step}
