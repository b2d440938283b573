"""Calibrates a video detector on honest videos and photos.

With enough footage, a `Calibration` first makes files of any length and any crowd score alike. The threshold
is then set on the files' scores.
"""

import logging
from collections.abc import Iterator
from dataclasses import asdict, replace

from forensics_base.errors import UsageError
from forensics_core.calibration import Record, files_needed, fit_threshold, require_enough, tally
from forensics_core.honest_files import Calibrator
from forensics_core.metrics import THRESHOLD
from forensics_core.models import SavedModel
from input_pipeline.faces.tracks import with_faces
from input_pipeline.items import ItemSet
from qnetjax.onnx_models import video_model_of
from qnetjax.video_model import Calibration

log = logging.getLogger("magjax")


def _scores(saved: SavedModel, files: ItemSet) -> Iterator[float]:
    detector = video_model_of(saved)
    return (detector.judge(detector.watch(found))[0] for _, found in with_faces(files))


def _fit(saved: SavedModel, files: ItemSet, false_alarms: float) -> Record:
    detector = video_model_of(saved)
    videos = [detector.watch(found) for _, found in with_faces(files)]
    try:
        levels: Calibration | None = Calibration.of([track.logits() for each in videos for track in each])
    except UsageError:
        require_enough(len(videos), false_alarms, kind="honest files with a face")
        levels = detector.calibration
    own = asdict(replace(levels, false_alarms=false_alarms)) if levels else {}
    detector.calibrate(own)
    scores = [detector.judge(tracks)[0] for tracks in videos]
    if len(scores) >= (needed := files_needed(false_alarms)):
        return own | fit_threshold(scores, false_alarms)
    log.warning("With fewer than %d files, the rate is estimated from their faces, and is no bound.", needed)
    return own | tally([score > THRESHOLD for score in scores], false_alarms)


CALIBRATOR = Calibrator("video", _scores, _fit)
