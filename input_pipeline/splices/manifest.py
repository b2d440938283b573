"""Images and masks that a CSV lists."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from input_pipeline.media.manifest import Row, read_manifest, rows_of, training_rows
from input_pipeline.media.masks import check_rule
from input_pipeline.splices.folders import load_labelled
from input_pipeline.splices.labelled import Labelled, LabelledSet, Lazy


def open_manifest(path: PathLike, split: str = "all", mask_rule: str = "") -> LabelledSet:
    """A row whose image or mask is missing is skipped. Loading an item may raise `BadFile`."""
    found = _labelled(rows_of(read_manifest(path, "image"), split, path), path, mask_rule)
    if not found.names:
        raise UsageError(f"No row can be used. {found.skipped[0]} Paths start at the manifest's folder.")
    return found


def training_parts(
    path: PathLike, validation_share: float, mask_rule: str = ""
) -> tuple[LabelledSet, LabelledSet]:
    """To train on, and to validate on. The second is empty if nothing can be held out."""
    parts = training_rows(read_manifest(path, "image"), validation_share, path)
    training, validation = (_labelled(rows, path, mask_rule) for rows in parts)
    if not training.spliced:
        raise UsageError(" ".join([f"{path} has no forgery with a mask to train on.", *training.skipped[:1]]))
    if count := len(training.unmasked) + len(validation.unmasked):
        logging.getLogger("magjax").warning(
            "Forgeries that training leaves out for having no mask: %d.", count
        )
    return training, validation


def _labelled(rows: Sequence[Row], path: PathLike, mask_rule: str) -> LabelledSet:
    check_rule(mask_rule)

    def load(row: Row) -> Labelled:
        image = load_labelled(row.name, row.file, row.mask, mask_rule)
        if row.forged or image.mask is None:
            return image
        if image.mask.any():
            raise BadFile(
                f"{path}, line {row.line}: {row.name} is labelled real, but {row.mask} marks a splice."
            )
        return replace(image, mask=None, ignored=None)

    skipped = {row.name: fault for row in rows if (fault := row.fault(path))}
    lost = [row.name for row in rows if row.name in skipped and not row.forged]
    rows = [row for row in rows if row.name not in skipped]
    spliced = [row for row in rows if row.forged and row.mask]
    authentic = [row for row in rows if not row.forged]
    unmasked = [row for row in rows if row.forged and not row.mask]
    return LabelledSet(
        Lazy(spliced, load),
        Lazy(authentic, load),
        skipped=tuple(skipped.values()),
        names=[row.name for row in spliced + authentic + unmasked],
        skipped_names=list(skipped),
        skipped_authentic=lost,
        unmasked=Lazy(unmasked, load),
    )
