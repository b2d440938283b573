"""`magjax retouch`: shows a run's game, in which the retoucher hides what the annotator finds."""

from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np

from forensics_base.errors import UsageError
from forensics_core.nn.layers import from_bytes, to_bytes
from forensics_core.reports import outputs
from forensics_core.reports.per_file import Command, Job, Outcome, Result
from input_pipeline.media.images import upright
from input_pipeline.media.resizing import resize
from magjax.detection.models import read_model
from magjax.detection.regions import to_grey
from magjax.detection.trained import TrainedDetector
from magjax.networks import retoucher as network

_GAIN = 8  # of the difference in the report


@dataclass
class Retouch(Command):
    name, template = "magjax retouch", "retouch.html"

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
        retoucher = network.build_retoucher(saved.config["retoucher"])
        self._params = jax.device_put(saved.weights["retoucher"])
        self._paint = jax.jit(
            lambda params, x, mask: network.retouch(retoucher, params, from_bytes(x[None]), mask=mask[None])
        )
        # At the size of training, where the game is played.
        own_size = {"sides": [0], "keep_shape": False, "mirror": False, "smoothing": 0.0}
        self._find = TrainedDetector(replace(saved, config=saved.config | {"inference": own_size}))
        self._guided = retoucher.guided

    def examine(self, job: Job) -> tuple[Result, Result]:
        photo = job.photo()
        before = resize(upright(photo.pixels, photo.orientation), self._size, self._size)
        found = self._find(before).map
        retouched, alpha = self._paint(self._params, before, found > 0.5)
        after, attention = (np.asarray(to_bytes(each)) for each in (retouched[0], 2 * alpha[0, ..., 0] - 1))
        written = {
            kind: outputs.write_picture(job.draft, f"{kind}/{job.place}.png", picture)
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
