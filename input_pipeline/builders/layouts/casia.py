"""CASIA v1 and v2. Neither has official masks."""

import functools
import re
from pathlib import Path

from input_pipeline.builders.layouts.casia_names import is_splice, join_masks, photo_ids
from input_pipeline.builders.layouts.layout import Layout
from input_pipeline.builders.plan import Entry, Plan, masked
from input_pipeline.builders.store import COPY_MOVES
from input_pipeline.media.files import files_under

_MASK_FOLDER = re.compile(r"gt|ground.?truth|mask", re.IGNORECASE)


def _plan(root: Path, source: Path, *, prefix: str, unique_numbers: bool, copy_moves: bool = False) -> Plan:
    photos = files_under(root / "Au")
    forgeries = [path for path in files_under(root / prefix) if not path.stem.endswith("_gt")]
    # The masks are a download of their own, so they may lie beside the root as well as in it.
    found = _masks(root, prefix) or (_masks(root.parent, prefix) if source != root else [])
    masks = join_masks(forgeries, found, unique_numbers=unique_numbers)
    splices = [image for image in forgeries if copy_moves or is_splice(image, masks.get(image))]

    notes = [f"Copy-moves left out: {len(forgeries) - len(splices)}."] if splices != forgeries else []
    if found:
        entries = [
            masked(image, masks.get(image), found[0].with_name(f"{image.stem}_gt.png")) for image in splices
        ]
    else:
        entries = to_subtract(splices, photos)
        notes.append("No third-party masks were found, so the masks are made by subtracting the background.")
    config = COPY_MOVES * copy_moves + ("given_masks" if found else "subtracted_masks")
    return Plan(root, {"test": entries + [Entry(photo) for photo in photos]}, config, notes=tuple(notes))


def _masks(parent: Path, prefix: str) -> list[Path]:
    folders = [
        path
        for path in sorted(parent.glob("[!.]*/"))
        if path.name == prefix or _MASK_FOLDER.search(path.name)
    ]
    paths = (path for folder in folders for path in files_under(folder))
    return [path for path in paths if path.stem.startswith(f"{prefix}_") and path.stem.endswith("_gt")]


def to_subtract(splices: list[Path], photos: list[Path]) -> list[Entry]:
    """Each splice with the authentic photos that its name points to."""
    by_id = {id_: photo for photo in photos for id_ in photo_ids(photo)}
    entries = []
    for image in splices:
        ids = photo_ids(image)
        backgrounds = tuple(by_id[id_] for id_ in ids if id_ in by_id)
        fault = f"{image} has no mask, and Au holds no photo {' or '.join(ids)} to subtract."
        entries.append(
            Entry(image, spliced=True, backgrounds=backgrounds, fault="" if backgrounds else fault)
        )
    return entries


LAYOUT_V1 = Layout(
    title="CASIA v1",
    markers=("Sp/Sp_*.jpg",),  # the masks' download has a folder Sp as well, of PNGs
    tree="""
        Au/Au_pla_0005.jpg
        Sp/Sp_D_CND_A_pla0005_pla0023_0281.jpg
        masks/Sp_D_CND_A_pla0005_pla0023_0281_gt.png  (optional)
    """,
    origin="The official server is gone; see https://github.com/namtpham/casia1groundtruth",
    plan=functools.partial(_plan, prefix="Sp", unique_numbers=False),
)
LAYOUT_V2 = Layout(
    title="CASIA v2",
    markers=("Tp/Tp_*.jpg", "Tp/Tp_*.tif"),
    tree="""
        Au/Au_pla_00035.jpg
        Tp/Tp_D_CRN_M_N_pla00035_pla00033_10997.jpg  (or .tif)
        Gt/Tp_D_CRN_M_N_pla00035_pla00033_10997_gt.png  (optional)
    """,
    origin="The official server is gone; https://github.com/namtpham/casia2groundtruth links to a copy.",
    plan=functools.partial(_plan, prefix="Tp", unique_numbers=True),
)
