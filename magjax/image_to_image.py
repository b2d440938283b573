"""`magjax retouch` and `magjax translate`, the commands that paint a new picture from each input."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np

from forensics_base.errors import UsageError
from forensics_core.command import Command, Job, Outcome, Result
from forensics_core.layers import from_uint8, to_uint8
from forensics_core.models import SavedModel
from forensics_core.reports.out_folder import write_picture
from input_pipeline.media.pixels import at_most, resize, upright
from input_pipeline.media.video import SUFFIXES, Frames
from magjax.detectors import TrainedDetector, read_model
from magjax.overlays import to_grey
from magjax.short_runs import build_retoucher, retouch
from magjax.translation import Translator

_GAIN = 8  # The report multiplies the retoucher's change by this.
_SHOWN_SIDE = 600


@dataclass
class Retouch(Command):
    """Shows a run's game, in which the retoucher hides what the annotator finds."""

    name = "magjax retouch"
    template = "retouch.html"
    gives_scores = False

    def subfolders(self) -> dict[str, list[str]]:
        return {"retouched": [".png"], "attention": [".png"]}

    def blank(self) -> Result:
        return {"retouched": None, "attention": None}

    def load(self) -> None:
        saved = read_model(self.model)
        if "retoucher" not in saved.weights:
            raise UsageError(
                f"The model {self.model_name()} has no retoucher. Give --model a run that has one."
            )
        self._size, self._step = saved.config["data"]["size"], saved.step
        retoucher = build_retoucher(saved.config["retoucher"])
        self._params = jax.device_put(saved.weights["retoucher"])
        self._paint = jax.jit(
            lambda params, x, mask: retouch(retoucher, params, from_uint8(x[None]), mask=mask[None])
        )
        # The annotator looks at the size of training, since the game is played at that size.
        own_size = {"sides": [0], "keep_shape": False, "mirror": False, "smoothing": 0.0}
        self._find = TrainedDetector(replace(saved, config=saved.config | {"inference": own_size}))
        self._guided = saved.config["retoucher"]["guided"]

    def examine(self, job: Job) -> tuple[Result, Result]:
        photo = job.photo()
        before = resize(upright(photo.pixels, photo.orientation), self._size, self._size)
        found = self._find(before).map
        retouched, alpha = self._paint(self._params, before, found > 0.5)
        after, attention = (np.asarray(to_uint8(each)) for each in (retouched[0], 2 * alpha[0, ..., 0] - 1))
        written = {
            kind: write_picture(job.draft, f"{kind}/{job.place}.png", picture)
            for kind, picture in (("retouched", after), ("attention", attention))
        }
        change = (_GAIN * np.abs(after.astype(int) - before)).clip(0, 255).astype(np.uint8)
        pictures = {
            "Input": before,
            "Retouched": after,
            "Found in the input": to_grey(found),
            "Found after retouching": to_grey(self._find(after).map),
            "Attention α": attention,
            f"Change ×{_GAIN}": change,
        }
        return written, {"pictures": {title: job.keep(picture) for title, picture in pictures.items()}}

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        return {"step": self._step, "guided": self._guided}


@dataclass
class Translate(Command):
    """Turns modern photos and videos into retro ones."""

    name = "magjax translate"
    template = "translate.html"
    gives_scores = False
    suffixes = SUFFIXES

    size: int | None

    def subfolders(self) -> dict[str, list[str]]:
        return {"translated": [".png", ".mp4"]}

    def blank(self) -> Result:
        return {"translated": None}

    def load(self) -> None:
        saved = SavedModel.read(self.model, ["translation"])
        self._translator = Translator(saved, self.size)
        self._step = saved.step

    def examine(self, job: Job) -> tuple[Result, Result]:
        frames = Frames(job.path)
        stream = iter(frames)
        start, before = next(stream)
        after = self._translator(before)
        rest = ((time, self._translator(pixels)) for time, pixels in stream)
        name = job.write_copy("translated", itertools.chain([(start, after)], rest))
        job.note = frames.note
        card = {
            "before": job.keep(at_most(before, _SHOWN_SIDE)),
            "after": job.keep(at_most(after, _SHOWN_SIDE)),
        }
        return {"error": frames.fault, "translated": name}, card

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        return {"step": self._step}
