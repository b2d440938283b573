"""The tables of `magjax reproduce`."""

from forensics_core.reproducing.cells import Reproducer
from magjax.tables.splices import RETOUCHER, SPLICES
from magjax.tables.translation import TRANSLATION
from magjax.training import train

TABLES = {"splices": SPLICES, "retoucher": RETOUCHER, "translation": TRANSLATION}
_REPRODUCER = Reproducer("magjax", TABLES, train)
reproduce, add_row = _REPRODUCER.reproduce, _REPRODUCER.add_row
