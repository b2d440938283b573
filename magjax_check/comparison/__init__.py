"""The check that `--against` adds: it finds a file's copies among the user's own, and marks what differs.

`archive` keeps the index, `points` searches it, `matches` confirms the finds, and `difference` compares.
"""

import datetime
import os
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from forensics_base.errors import BadFile
from forensics_core.checking import Check, Finding
from forensics_core.command import Job, Result
from forensics_core.reports.media import DecodedPhoto, Media, shown_side
from forensics_core.reports.pages import clock
from input_pipeline.media.images import opened
from input_pipeline.media.pixels import at_most, resize
from input_pipeline.media.screenshots import Window, photo_windows
from magjax.checks import flagged_regions
from magjax.overlays import overlay, to_grey
from magjax_check.comparison.archive import Archive
from magjax_check.comparison.difference import overlaid
from magjax_check.comparison.matches import Match, find_matches

_NOTES = {
    "the same picture": "The archive has the same picture.",
    "a crop of it": "The archive has a picture with more in view: this is a crop of it.",
    "a wider view": "The archive has a crop of this picture. What lies outside the crop was not compared.",
    "another crop": "The archive has another crop of this picture. Only what both show was compared.",
    "differs here": "The archive has a copy of it, which differs here: see the marked part.",
    "shares a part": "It shares a part with a picture in the archive, and the rest differs.",
}
_SHOWN = 3  # The report has the pictures of this many matches.
_TAKEN, _EXIF, _ORIENTATION = 0x9003, 0x8769, 0x0112  # EXIF tags


class ComparisonCheck(Check):
    """Compares a photo, or a video's key frames, with its matches in the archives."""

    name = "comparison"
    takes_videos = True
    frame_rate = 1
    map_ending = ".comparison.png"
    field_names = ("matches", "map")

    def __init__(self, archives: Sequence[Archive]) -> None:
        self._archives = archives

    def load(self) -> None:
        for archive in self._archives:
            archive.refresh()

    def __call__(self, media: Media, job: Job) -> Finding:
        frames = list(media) if isinstance(media, DecodedPhoto) else media.key_frames()
        matches, left = find_matches(frames, self._archives, job.name)
        mapped = [(np.s_[:, :], match) for match in matches[:1]]
        if media.photo and not (matches and matches[0].covers_most):
            inner, others = self._in_screenshot(frames[0][1], job.name)
            if inner:
                mapped, closer = inner, [match for _, match in inner] + others
                paths = {match.entry.path for match in closer}
                matches = closer + [match for match in matches if match.entry.path not in paths]
        if not matches:
            caveat = "That does not show that there is none."
            note = "No copy of it was found in the archive."
            return Finding(note, caveat=caveat, fields={"matches": [], "map": None})
        best = matches[0]
        grey = np.zeros(dict(frames)[best.frame[0]].shape[:2], np.uint8)
        for window, match in mapped:
            grey[window] = resize(to_grey(match.map), *grey[window].shape)
        finding = Finding(_NOTES[best.relation], best.differs, round(float(best.map.max()), 4))
        if grey[mapped[0][0]].size < grey.size:
            finding.note = f"A photo inside it was compared. {finding.note}"
        finding.caveat = _caveat(matches, None if media.photo else best.frame[0], left)
        described = [_described(match, media) for match in matches]
        finding.fields = {"matches": described, "map": job.write_map(self.map_ending, grey)}

        # Mere copies in the first places must not hide one that differs.
        shown = [best, *sorted(matches[1:], key=lambda match: not match.differs)][:_SHOWN]
        for_report = [
            facts | {"name": _name(match, job), "pictures": _pictures(match, job) if match in shown else None}
            for match, facts in zip(matches, described, strict=True)
        ]
        own = _file_facts(job.path, None if media.photo else frames[0][1]) | {"size": media.sizes[0][1:]}
        finding.shown = {"notable": True, "compared": {"own": own, "matches": for_report}}
        if media.photo:
            finding.shown["overlay"] = job.keep(*overlay(at_most(grey, shown_side(job))))
            regions = enumerate(flagged_regions(grey), 1)
            finding.shown["boxes"] = {str(number): region["box"] for number, region in regions}
        return finding

    def _in_screenshot(self, pixels: np.ndarray, name: str) -> tuple[list[tuple[Window, Match]], list[Match]]:
        """Looks up each photo in a screenshot, since a long chat leaves them too small to find.

        Returns each photo's window and best match, with those that differ first, and the other matches.
        """
        best, others = [], []
        for window in photo_windows(pixels):
            if pixels[window].size < pixels.size / 2:
                matches = find_matches([(0.0, pixels[window])], self._archives, name)[0]
                best += [(window, match) for match in matches[:1]]
                others += matches[1:]
        return sorted(best, key=lambda each: not each[1].differs), others

    def about(self) -> Result:
        unread = [(each.shorten(path), why) for each in self._archives for path, why in each.unread.items()]
        return {"measured": None, "unread": unread}


def _caveat(matches: list[Match], time: float | None, left: int) -> str:
    best = matches[0]
    sentences = {
        f"Only its frame at {clock(time or 0)} was compared.": time is not None,
        "They may be different moments of one video.": best.differs and best.entry.time is not None,
        "Another match differs from it.": not best.differs and any(each.differs for each in matches),
        f"Up to {left} more files may match, and were not compared.": left > 0,
        "Nothing here shows which came first.": True,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)


def _name(match: Match, job: Job) -> str:
    return match.entry.path if job.with_originals else match.archive.shorten(match.entry.path)


def _described(match: Match, media: Media) -> Result:
    """Returns a match as results.json has it."""
    entry, linear = match.entry, match.alignment.transform[:2, :2]
    mirrored = bool(np.linalg.det(linear) < 0)
    return {
        "path": entry.path,
        "relation": match.relation,
        "time": None if entry.time is None else round(entry.time, 3),
        "own_time": None if media.photo else round(match.frame[0], 3),
        "mirrored": mirrored,
        "turned": round(np.degrees(np.arctan2(-linear[0, 1], linear[1, 1]))),
        **_file_facts(match.archive.readable(entry), None if entry.time is None else match.pixels),
    }


def _file_facts(path: str, frame: np.ndarray | None) -> Result:
    """Returns a file's size and dates. Of its metadata, nothing but a well-formed date gets through."""
    facts: Result = dict.fromkeys(("size", "bytes", "modified", "taken"))
    if not os.path.isfile(path):  # A pipe cannot be read again.
        return facts
    facts["bytes"] = os.path.getsize(path)
    with suppress(ValueError, OverflowError, OSError):
        facts["modified"] = f"{datetime.datetime.fromtimestamp(os.path.getmtime(path)):%Y-%m-%d %H:%M}"
    if frame is not None:
        return facts | {"size": frame.shape[1::-1]}
    with suppress(BadFile), opened(path) as image:
        exif = image.getexif()
        facts["size"] = image.size[:: -1 if exif.get(_ORIENTATION) in (5, 6, 7, 8) else 1]
        if date := re.match(r"([12]\d{3}).(\d\d).(\d\d).(\d\d:\d\d)", str(exif.get_ifd(_EXIF).get(_TAKEN))):
            facts["taken"] = "{}-{}-{} {}".format(*date.groups())
    return facts


def _pictures(match: Match, job: Job) -> Result:
    """Puts in the report the query, the match in the query's frame, the whole match, and the map."""
    ours, theirs, reach = overlaid(match.frame[1], match.pixels, match.alignment.transform, shown_side(job))
    theirs[reach == 0] = 128
    return {
        "size": ours.shape[1::-1],
        "gaps": bool(reach.mean() < 0.99),
        "ours": job.keep(ours),
        "theirs": job.keep(theirs),
        "whole": job.keep(at_most(match.pixels, shown_side(job) // 2)),
        "overlay": job.keep(*overlay(at_most(to_grey(match.map), shown_side(job) // 2))),
    }
