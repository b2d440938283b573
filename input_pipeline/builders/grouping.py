"""Splits in which no source photo or clip appears twice, whether as background, as donor or as itself."""

import re
from collections.abc import Iterable, Mapping

from input_pipeline.entries import Entry
from input_pipeline.media.files import held_out

Shares = Mapping[str, float]


def split_by_group(groups: Mapping[Entry, str], *, with_test: bool) -> dict[str, list[Entry]]:
    """A tenth of the groups for validation and perhaps another for test, the rest for training.

    Those with a fake and those without are dealt out apart, so that a small split has both kinds too.
    """
    faked = {group for entry, group in groups.items() if entry.spliced and not entry.fault}
    homes: dict[str, str] = {}
    for kind in (faked, set(groups.values()) - faked):
        held = held_out(kind, 0.1)
        homes |= dict.fromkeys(held, "validation")
        homes |= dict.fromkeys(held_out(kind - held, with_test / 9), "test")
    splits: dict[str, list[Entry]] = {split: [] for split in ("train", "validation", "test")[: 2 + with_test]}
    for entry, group in groups.items():
        splits[homes.get(group, "train")].append(entry)
    return splits


def source_photos(stem: str) -> list[str]:
    """`IMG_1` and `IMG_2` for the fake `IMG_1_IMG_2`; a real photo is its own source."""
    return re.findall(r"IMG_\d+", stem) or [stem]


def split_by_source(stems: Iterable[str], shares: Shares) -> dict[str, str]:
    """The split of each fake. Fakes that a chain of shared photos connects stay together.

    A few such groups hold most of FantasticReality, so drawing groups at random would miss the shares by
    far. Instead each group, the largest first, goes to the split that lacks most.
    """
    groups = _connected(stems)
    total = sum(map(len, groups))
    sizes = dict.fromkeys(shares, 0)
    chosen = {}
    for index, group in enumerate(groups):
        empty = [split for split, size in sizes.items() if not size]
        candidates = empty if len(groups) - index <= len(empty) else list(shares)
        split = max(candidates, key=lambda split: shares[split] * total - sizes[split])
        sizes[split] += len(group)
        chosen.update(dict.fromkeys(group, split))
    return chosen


def _connected(stems: Iterable[str]) -> list[list[str]]:
    parents: dict[str, str] = {}

    def leader(photo: str) -> str:
        while parents.setdefault(photo, photo) != photo:
            parents[photo] = parents[parents[photo]]  # shortens the path for the next search
            photo = parents[photo]
        return photo

    sources = {stem: source_photos(stem) for stem in sorted(stems)}
    for first, *others in sources.values():
        for other in others:
            parents[leader(other)] = leader(first)
    groups: dict[str, list[str]] = {}
    for stem, photos in sources.items():
        groups.setdefault(leader(photos[0]), []).append(stem)
    return sorted(groups.values(), key=len, reverse=True)
