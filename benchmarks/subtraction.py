"""Compares masks made by subtraction with third-party masks.

python -m benchmarks.subtraction CASIA1_DIR CASIA2_DIR
"""

import argparse
from pathlib import Path

import numpy as np

from forensics_base.errors import BadFile, UsageError
from input_pipeline.datasets.casia import Casia1, Casia2, to_subtract
from input_pipeline.media.masks import read_mask


def scores(folder: Path) -> np.ndarray:
    """Returns the IoU of each splice that has a usable third-party mask, or 0 if subtraction fails."""
    builder = (Casia2 if any(folder.rglob("Tp_*")) else Casia1)(open_latest=False)
    listing = builder.survey(folder)
    if listing.config != "given_masks":
        raise UsageError(f"{folder} has no third-party masks to compare with.")
    splices = [item for item in listing.splits["test"] if item.forged]
    photos = [item.path for item in listing.splits["test"] if not item.forged]
    found = []
    for given, derived in zip(splices, to_subtract([item.path for item in splices], photos), strict=True):
        try:
            truth = read_mask(builder.record_of(given)["mask"])
        except BadFile as error:
            print(f"Not compared: {error}")
            continue
        try:
            mask = read_mask(builder.record_of(derived)["mask"])
        except BadFile as error:
            print(f"Scored as 0: {error}")
            mask = np.zeros_like(truth)
        found.append((mask & truth).sum() / (mask | truth).sum())
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Mean IoU of masks by subtraction against third-party masks."
    )
    parser.add_argument("folders", nargs="+", type=Path, help="CASIA v1 or v2, with third-party masks")
    for folder in parser.parse_args().folders:
        try:
            iou = scores(folder.resolve())
        except UsageError as error:
            parser.exit(2, f"{error}\n")
        if not len(iou):
            parser.exit(2, f"{folder} has no splice with a usable mask.\n")
        figures = f"mean {iou.mean():.3f}, median {np.median(iou):.3f}, lowest {iou.min():.3f}"
        print(f"{folder}: {len(iou)} splices, IoU {figures}")


if __name__ == "__main__":
    main()
