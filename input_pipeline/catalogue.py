"""The data sets by name. Listing them imports none."""

from typing import Any

from forensics_base.registry import Registry

SPLICES: Registry[Any] = Registry("data set", "input_pipeline.datasets.splices")
VIDEOS: Registry[Any] = Registry("video data set", "input_pipeline.datasets.videos")
OTHERS = ("generated_faces", "modern_to_retro")  # each serves one task, as `datasets.<name>.DATASET`
