"""CASIA v2."""

from pathlib import Path

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.datasets.splices import _casia


@splice_set(
    "casia2",
    title="CASIA v2",
    markers=("Tp/Tp_*.jpg", "Tp/Tp_*.tif"),
    tree="""
        Au/Au_pla_00035.jpg
        Tp/Tp_D_CRN_M_N_pla00035_pla00033_10997.jpg  (or .tif)
        Gt/Tp_D_CRN_M_N_pla00035_pla00033_10997_gt.png  (optional)
    """,
    origin="The official server is gone; https://github.com/namtpham/casia2groundtruth links to a copy.",
    has_copy_moves=True,
    description="The splices and authentic photos of CASIA v2.",
    homepage="https://github.com/namtpham/casia2groundtruth",
    citation=_casia.CITATION,
)
def plan(root: Path, request: Request) -> Plan:
    return _casia.plan(root, request, "Tp", unique_numbers=True)
