"""What CASIA's file names say, allowing for the many that are wrong."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path


def photo_ids(path: Path) -> list[str]:
    """`pla00035` and `pla00033` from a forgery's name, the background first; `pla00035` from a photo's."""
    return [kind + number for kind, number in re.findall(r"_([a-z]{3})_?(\d+)", path.stem)]


def is_splice(image: Path, mask: Path | None) -> bool:
    """Tells a splice from a copy-move.

    A name says it twice: by `D` or `S`, and by two different ids or the same one. A name that agrees with
    itself is believed; failing that the ids are, since they are wrong less often than the letter.
    """
    for path in (image, mask):
        if path and _has_two_photos(path) == (path.stem[3:4] == "D"):
            return _has_two_photos(path)
    return _has_two_photos(image)


def join_masks(images: Sequence[Path], masks: Iterable[Path], *, unique_numbers: bool) -> dict[Path, Path]:
    """Each image's mask: the one of its name, or else the one with its last number.

    Where numbers repeat, as in v1, the two must share a photo id, and each be the other's one best match.
    """
    spare = {mask.stem.removesuffix("_gt"): mask for mask in masks}
    joined = {image: spare[image.stem] for image in images if image.stem in spare}
    free_images = _by_number(image for image in images if image not in joined)
    free_masks = _by_number(set(spare.values()) - set(joined.values()))
    least = 0 if unique_numbers else 1
    for number, rivals in free_images.items():
        for image in rivals:
            mask = _best_match(image, free_masks[number], least)
            if mask and _best_match(mask, rivals, least) == image:
                joined[image] = mask
    return joined


def _has_two_photos(path: Path) -> bool:
    return len(set(photo_ids(path))) > 1


def _by_number(paths: Iterable[Path]) -> defaultdict[int, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        if numbers := re.findall(r"\d+", path.stem):
            groups[int(numbers[-1])].append(path)
    return groups


def _best_match(path: Path, others: Sequence[Path], least: int) -> Path | None:
    shared = [len(set(photo_ids(path)) & set(photo_ids(other))) for other in others]
    most = max(shared, default=-1)
    return others[shared.index(most)] if most >= least and shared.count(most) == 1 else None
