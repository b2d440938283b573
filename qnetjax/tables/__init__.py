"""The tables of `qnetjax reproduce`."""

from forensics_core.reproducing.cells import Reproducer
from qnetjax.tables.quality import QUALITY
from qnetjax.tables.videos import AGGREGATION, VIDEOS
from qnetjax.tasks import train

TABLES = {"videos": VIDEOS, "aggregation": AGGREGATION, "quality": QUALITY}
_REPRODUCER = Reproducer("qnetjax", TABLES, train)
reproduce, add_row = _REPRODUCER.reproduce, _REPRODUCER.add_row
