"""Calibrates a video detector on honest videos and photos.

With enough footage, a `Calibration` first makes files of any length and any crowd score alike. The threshold
is then set on the files' scores.
"""

import logging
from collections.abc import Iterator
from dataclasses import asdict, replace

from forensics_base.errors import BadFile, UsageError
from forensics_base.progress import progress
from forensics_core.calibration import Record, files_needed, fit_threshold, require_enough, tally
from forensics_core.honest_files import Calibrator
from forensics_core.metrics import THRESHOLD
from forensics_core.models import SavedModel
from input_pipeline.faces.tracks import TrackCache, with_faces
from input_pipeline.items import ItemSet
from input_pipeline.media.video import Frames
from qnetjax.onnx_models import video_model_of
from qnetjax.people import gather_evidence
from qnetjax.video_model import Calibration, Evidence, VideoModel

log = logging.getLogger("magjax")


def _scores(saved: SavedModel, files: ItemSet) -> Iterator[float]:
    detector = video_model_of(saved)
    return (detector.judge(detector.watch(found))[0] for _, found in with_faces(files))


def _watch(detector: VideoModel, files: ItemSet) -> list[list[Evidence]]:
    """Reads files as `detect` does, if it can. Stored tracks are JPEGs, so their scores differ."""
    if not isinstance(files.read, TrackCache):
        return [detector.watch(found) for _, found in with_faces(files)]
    videos = []
    for item in progress(files.items, len(files.items), "Scoring"):
        try:
            videos.append(gather_evidence(Frames(item.path, detector.rate), files.read.finder, detector))
        except BadFile as error:
            log.warning("Skipped: %s", error)
    if faceless := videos.count([]):
        log.warning("Left out for want of a face to judge: %d.", faceless)
    return list(filter(None, videos))


def _fit(saved: SavedModel, files: ItemSet, false_alarms: float) -> Record:
    detector = video_model_of(saved)
    videos = _watch(detector, files)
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
