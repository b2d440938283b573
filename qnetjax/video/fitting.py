"""Fits a video detector's calibration on honest footage."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from forensics_base.locations import PathLike
from forensics_core.models.saved import Saved
from input_pipeline.faces.video_sets import open_cache, open_real, with_faces
from qnetjax.video.calibration import Calibration
from qnetjax.video.model import VideoModel


def calibrated(
    saved: Saved, folders: Sequence[PathLike], data_dir: PathLike | None, face_model: PathLike | None
) -> Saved:
    detector = VideoModel(saved)
    videos = open_real(folders, open_cache(data_dir, face_model, rate=detector.rate)).videos
    tracks = [track.logits() for _, found in with_faces(videos) for track in detector.watch(found)]
    return replace(saved, calibration=asdict(Calibration.of(tracks)))
