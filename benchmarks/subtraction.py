"""Compares masks made by subtraction with third-party masks.

python -m benchmarks.subtraction CASIA1_DIR CASIA2_DIR
"""

import argparse
from pathlib import Path

import numpy as np

from forensics_base.errors import BadFile, UsageError
from input_pipeline.builders import DATASETS
from input_pipeline.builders.dataset import Request
from input_pipeline.builders.plan import Plan
from input_pipeline.builders.records import to_record
from input_pipeline.datasets.splices._casia import to_subtract
from input_pipeline.media.masks import read_mask


def plan_of(folder: Path) -> Plan:
    dataset = DATASETS["casia2" if any(folder.rglob("Tp_*")) else "casia1"]
    plan = dataset.survey(Request(folder))
    if plan.config != "given_masks":
        raise UsageError(f"{folder} has no third-party masks to compare with.")
    return plan


def scores(plan: Plan) -> np.ndarray:
    """The IoU of each splice that has a usable third-party mask; 0 where subtraction gives none."""
    entries = plan.splits["test"]
    splices = [entry for entry in entries if entry.spliced]
    photos = [entry.image for entry in entries if not entry.spliced]
    found = []
    for given, derived in zip(splices, to_subtract([entry.image for entry in splices], photos), strict=True):
        try:
            truth = read_mask(to_record(given, plan)["mask"])
        except BadFile as error:
            print(f"Not compared: {error}")
            continue
        try:
            mask = read_mask(to_record(derived, plan)["mask"])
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
            iou = scores(plan_of(folder.resolve()))
        except UsageError as error:
            parser.exit(2, f"{error}\n")
        if not len(iou):
            parser.exit(2, f"{folder} has no splice with a usable mask.\n")
        figures = f"mean {iou.mean():.3f}, median {np.median(iou):.3f}, lowest {iou.min():.3f}"
        print(f"{folder}: {len(iou)} splices, IoU {figures}")


if __name__ == "__main__":
    main()
