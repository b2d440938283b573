"""Data sets, from the user's download to TFDS records and back to labelled images.

`layouts/` finds and pairs a download's files, `records` turns each pair into a record, `datasets` holds
the TFDS builders, `store` keeps what they build, and `reading` opens it. TFDS is imported only when needed.
"""

from input_pipeline.builders.api import open_dataset, prepare
from input_pipeline.builders.layouts import DATASETS
from input_pipeline.builders.store import Counts, Prepared

__all__ = ["DATASETS", "Counts", "Prepared", "open_dataset", "prepare"]
