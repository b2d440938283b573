"""CASIA v1."""

from pathlib import Path

from input_pipeline.builders.dataset import Request, splice_set
from input_pipeline.builders.plan import Plan
from input_pipeline.datasets.splices import _casia


@splice_set(
    "casia1",
    title="CASIA v1",
    # The masks' download has a folder Sp as well, of PNGs.
    markers=("Sp/Sp_*.jpg", *(f"{top}/**/Sp_*.jpg" for top in ("Tp", "Modified Tp", "Original Tp"))),
    tree="""
        Au/Au_pla_0005.jpg
        Sp/Sp_D_CND_A_pla0005_pla0023_0281.jpg  (or in Tp/{CM,Sp}/, or in Modified Tp/Tp/{CM,Sp}/)
        masks/Sp_D_CND_A_pla0005_pla0023_0281_gt.png  (optional)
    """,
    origin="The official server is gone; see https://github.com/namtpham/casia1groundtruth",
    has_copy_moves=True,
    description="The splices and authentic photos of CASIA v1.",
    homepage="https://github.com/namtpham/casia1groundtruth",
    citation=_casia.CITATION,
)
def plan(root: Path, request: Request) -> Plan:
    return _casia.plan(root, request, "Sp", unique_numbers=False)
