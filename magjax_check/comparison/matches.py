"""Finds a query's matches in the archives: points propose them, and the pixels confirm and rank them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forensics_base.errors import BadFile
from forensics_core.metrics import THRESHOLD
from input_pipeline.media.pixels import at_most
from input_pipeline.media.video import Frame, Frames
from magjax_check.comparison.archive import Archive, Entry, read_small
from magjax_check.comparison.difference import ALIGNED_SIDE, Alignment, align, coverage, difference, scale_of
from magjax_check.comparison.points import QUERIED, Candidate, find_points

MOST_MATCHES = 10
FINEST_SIDE = 1024  # The best match is compared at this many pixels.
_MOST_REJECTED = 6
_SCANNED_SIDE = 224  # A video's frames are tried at this many pixels.
_ALL = 0.94  # This share of a picture counts as all of it.


class _Lead(NamedTuple):
    """A candidate, with where it is and which of the query's frames found it."""

    candidate: Candidate
    archive: Archive
    frame: Frame

    @property
    def entry(self) -> Entry:
        return self.archive.entries[self.candidate.number]


@dataclass(eq=False)
class Match:
    """A picture of an archive that shows what the query does, or a part of it."""

    archive: Archive
    entry: Entry  # For a video, it has the time of the nearest frame.
    frame: Frame  # This is the query's frame.
    pixels: np.ndarray
    alignment: Alignment
    side: int = ALIGNED_SIDE  # It is compared at this many pixels.

    @functools.cached_property
    def map(self) -> np.ndarray:
        """Where it differs from the query: see `difference`."""
        return difference(self.frame[1], self.pixels, self.alignment, self.side)

    @functools.cached_property
    def in_view(self) -> tuple[float, float]:
        """The shares of the query and of this picture that both show."""
        return coverage(self.frame[1], self.pixels, self.alignment.transform)

    @property
    def differs(self) -> bool:
        return bool(self.map.max() > THRESHOLD)

    @property
    def relation(self) -> str:
        """Says what the query is to this picture."""
        if self.differs:
            return "shares a part" if self.alignment.is_part else "differs here"
        ours, theirs = self.in_view
        if ours > _ALL:
            return "the same picture" if theirs > _ALL else "a crop of it"
        return "a wider view" if theirs > _ALL else "another crop"

    @property
    def covers_most(self) -> bool:
        """Whether it is a copy of most of the query."""
        return not self.alignment.is_part and self.in_view[0] > 0.5

    @property
    def closeness(self) -> float:
        """Grows with the share of the query that is the same in both."""
        query, transform = self.frame[1], self.alignment.transform
        same = self.in_view[0] - np.mean(self.map > THRESHOLD)
        if self.alignment.is_part:  # Between unrelated parts, flat areas may agree by chance.
            same /= 2
        # A thumbnail hides differences, so it must not win by having none.
        detail = max(self.pixels.shape) / scale_of(transform) / min(max(query.shape), ALIGNED_SIDE)
        return same * min(2.2 * detail, 1) - 0.05 * self.differs + 0.02 * self.alignment.likeness


def find_matches(frames: Sequence[Frame], archives: Sequence[Archive], name: str) -> tuple[list[Match], int]:
    """Returns the matches of a photo or of a video's key frames, best first, and how many leads are left.

    `name` is the query's own file, which is no match. Raises `BadFile` if a lead can no longer be read.
    """
    leads = []
    for time, pixels in frames:
        points = find_points(pixels := _working_copy(pixels), *QUERIED)
        for archive in archives:
            leads += [_Lead(each, archive, (time, pixels)) for each in archive.points.candidates(points)]
    by_file: list[list[_Lead]] = []  # Archives may overlap, and a video has many pictures.
    for lead in sorted(leads, key=lambda lead: -lead.candidate.inliers):
        if group := next((each for each in by_file if each[0].entry.is_named(lead.entry.path)), None):
            group.append(lead)
        elif not lead.entry.is_named(name):
            by_file.append([lead])
    matches: list[Match] = []
    rejected = 0
    while by_file and len(matches) < MOST_MATCHES and rejected < _MOST_REJECTED:
        group = by_file.pop(0)
        try:
            match = _confirmed(group)
        except BadFile as error:  # Its own message has the full path, which a report must not show.
            shown = group[0].archive.shorten(group[0].entry.path)
            raise BadFile(f"{shown} may match, but it cannot be read any more.") from error
        if match:
            matches.append(match)
        else:
            rejected += 1
    if len(matches) > 1:
        matches.sort(key=lambda match: -match.closeness)
    if matches and max(matches[0].frame[1].shape) > ALIGNED_SIDE:
        matches[0] = replace(matches[0], side=FINEST_SIDE)
    return matches, len(by_file) if len(matches) == MOST_MATCHES else 0


def _working_copy(pixels: np.ndarray) -> np.ndarray:
    """Bounds the cost of a large photo, and leaves a panorama or a long screenshot its detail."""
    return at_most(pixels, int(max(pixels.shape[:2]) * 1.2 * FINEST_SIDE / math.sqrt(pixels[..., 0].size)))


def _confirmed(leads: list[_Lead]) -> Match | None:
    """Reads the file of these leads, and compares it if one of the best two holds."""
    lead, entry = leads[0], leads[0].entry
    leads = [each for each in leads if each.frame[0] == lead.frame[0]][:2]
    transforms = [each.candidate.transform for each in leads]  # A symmetric scene also fits when mirrored.
    if entry.time is None:
        side = np.clip(FINEST_SIDE * scale_of(transforms[0]), ALIGNED_SIDE, 4 * FINEST_SIDE)
        pixels = read_small(lead.archive.readable(entry), int(side))
    elif nearest := _nearest_frame(leads):
        entry, pixels, transforms = entry._replace(time=nearest[0]), nearest[1], [nearest[2]]
    else:
        return None
    alignments = [found for each in transforms if (found := align(lead.frame[1], pixels, each))]
    if not alignments:
        return None
    alignment = max(alignments, key=lambda each: each.likeness)
    return Match(lead.archive, entry, lead.frame, pixels, alignment)


def _nearest_frame(leads: list[_Lead]) -> tuple[float, np.ndarray, np.ndarray] | None:
    """Tries each frame near the leads' key frames, since a still between two key frames differs from both.

    Returns the best one's time, pixels and transform.
    """
    nearest, most = None, -1.0
    query, tried = at_most(leads[0].frame[1], 2 * _SCANNED_SIDE), set()
    for lead in leads:
        path = lead.archive.readable(lead.entry)
        key, transform = lead.entry.time or 0, lead.candidate.transform
        key_frame = next(iter(Frames(path, start=key - 1e-3)))[1]
        if not align(lead.frame[1], key_frame, transform):
            continue
        nearest = nearest or (key, key_frame, transform)
        keys = [each.time or 0 for each in lead.archive.entries if each[:2] == lead.entry[:2]]
        start = max((each for each in keys if each < key), default=0)
        end = min((each for each in keys if each > key), default=math.inf)
        for time, pixels in Frames(path, start=start):
            if time > end:
                break
            if time not in tried and (found := align(query, pixels, transform, _SCANNED_SIDE)):
                transform = found.transform  # It follows the camera.
                tried.add(time)
                if found.likeness > most:
                    nearest, most = (time, pixels, transform), found.likeness
    return nearest
