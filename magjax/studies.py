"""`magjax study`: raters say whether pictures are real, which gives each method's fooling rate."""

import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_core.reports.out_folder import OutFolder
from forensics_core.reports.outputs import log, say_passed_over
from forensics_core.study.analysis import share, write_analysis
from forensics_core.study.page import MOST_ITEMS, STUDY_FILES, Design, Item, check_request, write_study
from forensics_core.study.ratings import Ratings
from input_pipeline.media.files import find_inputs
from input_pipeline.media.images import read_photo, read_upright, upright
from input_pipeline.media.names import IMAGE_SUFFIXES

DESIGN = Design("real_or_fake", "Is this photograph real or fake?", {"real": "R", "fake": "F"})


def write_real_or_fake(folders: list[str], out: PathLike, count: int) -> Path:
    """The first folder is the real one."""
    check_request(out, count, MOST_ITEMS // len(folders))
    for folder in itertools.filterfalse(os.path.isdir, folders):
        raise UsageError(f"{folder} is not a folder.")
    found = [find_inputs([folder]) for folder in folders]
    paths = [list(map(Path, each.files)) for each in found]
    everything = [path.resolve() for path in itertools.chain(*paths)]
    if len(folders) < 2 or len(set(everything)) < len(everything):
        raise UsageError("Give a real folder and at least one fake folder, with no file in two of them.")
    # A scene that came from two methods would give itself away, so the fake folders draw names in turn.
    taken: dict[Path, str] = {}
    skipped: list[str] = []
    streams = [_items(paths[0], folders[0], False, {}, skipped)]
    streams += [
        _items(files, folder, True, taken, skipped)
        for files, folder in zip(paths[1:], folders[1:], strict=True)
    ]
    passed_over = {path: reason for each in found for path, reason in each.passed_over.items()}
    with OutFolder(out, STUDY_FILES) as held:
        turns = itertools.islice(itertools.zip_longest(*streams), count)
        items = [item for turn in turns for item in turn if item]
        for folder in set(folders) - {item.facts["folder"] for item in items}:
            raise UsageError(
                f"{folder} has no readable image that another fake folder has not given already."
            )
        say_passed_over(passed_over)
        for sentence in skipped:
            log.warning("Skipped: %s", sentence)
        write_study(held.draft, DESIGN, items, skipped, folders=folders, passed_over=passed_over)
    return Path(out, "study.html")


def fooling_rates(found: Ratings, out: PathLike) -> dict[str, Any]:
    shares = {}
    for folder in found.key["folders"]:
        answers = [answers for facts, answers in found.rated() if facts["folder"] == folder]
        shares[folder] = share(
            sum(each.count("real") for each in answers), sum(map(len, answers)), len(answers)
        )
    real, *fakes = shares
    rates = [f"{shares[folder]['share']:.1%} for {folder}" for folder in fakes if shares[folder]["count"]]
    summary = f"Fooling rate (answers that called a fake real): {'; '.join(rates) or 'no fake was rated'}."
    rows = {f"{folder} ({'real' if folder == real else 'fake'})": row for folder, row in shares.items()}
    figures = {"fooling_rate": {folder: shares[folder] for folder in fakes}, "real_called_real": shares[real]}
    return write_analysis(out, found, "Pictures that raters called real", rows, summary, **figures)


def _items(
    files: list[Path], folder: str, fake: bool, taken: dict[Path, str], skipped: list[str]
) -> Iterator[Item]:
    for path in (files[index] for index in np.random.default_rng(0).permutation(len(files))):
        name = path.relative_to(folder)
        while name.suffix.lower() in IMAGE_SUFFIXES:  # one tool writes x.jpg.png, and another x.png
            name = name.with_suffix("")
        if taken.setdefault(name, folder) != folder:
            continue
        try:
            photo = read_photo(path)
        except BadFile as error:
            skipped.append(str(error))
        else:
            if photo.note:
                log.warning("%s: %s", path, photo.note)
            facts = {"path": str(path), "folder": folder, "fake": fake, "note": photo.note}
            shape = upright(photo.pixels, photo.orientation).shape
            del photo  # or each folder's last one would stay in memory
            yield Item(facts, functools.partial(lambda path: [read_upright(path)], path), [shape])
