"""`magjax study`: raters say whether pictures are real, which gives each method's fooling rate."""

import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_core.reports.out_folder import OutFolder, say_passed_over
from forensics_core.study import (
    MOST_ITEMS,
    STUDY_FILES,
    Design,
    Question,
    check_request,
    read_ratings,
    share,
    write_analysis,
    write_study,
)
from input_pipeline.media import IMAGE_SUFFIXES
from input_pipeline.media.files import find_inputs, listed
from input_pipeline.media.images import read_photo, read_upright
from input_pipeline.media.pixels import upright

log = logging.getLogger("magjax")
_DESIGN = Design("real_or_fake", "Is this photograph real or fake?", {"real": "R", "fake": "F"})


def make_study(
    real: PathLike, fake: PathLike | Iterable[PathLike], out: PathLike, *, count: int = 50
) -> Path:
    """Writes `study.html`, whose path it returns, and `key.json`. Raises `UsageError`.

    Up to `count` pictures are drawn from the `real` folder, and from each `fake` one.
    """
    folders = [os.fspath(folder) for folder in (real, *listed(fake))]
    check_request(out, count, MOST_ITEMS // len(folders))
    if missing := [folder for folder in folders if not os.path.isdir(folder)]:
        raise UsageError(f"{missing[0]} is not a folder.")
    found = [find_inputs([folder]) for folder in folders]
    paths = [list(map(Path, each.files)) for each in found]
    everything = [path.resolve() for path in itertools.chain(*paths)]
    if len(folders) < 2 or len(set(everything)) < len(everything):
        raise UsageError("Give a real folder and at least one fake folder, with no file in two of them.")
    # A scene that came from two methods would give itself away, so the fake folders draw names in turn.
    taken: dict[Path, str] = {}
    skipped: list[str] = []
    streams = [_questions(paths[0], folders[0], False, {}, skipped)]
    streams += [
        _questions(files, folder, True, taken, skipped)
        for files, folder in zip(paths[1:], folders[1:], strict=True)
    ]
    passed_over = {path: reason for each in found for path, reason in each.passed_over.items()}
    with OutFolder(out, STUDY_FILES) as held:
        turns = itertools.islice(itertools.zip_longest(*streams), count)
        items = [item for turn in turns for item in turn if item]
        if empty := set(folders) - {item.facts["folder"] for item in items}:
            raise UsageError(
                f"{min(empty)} has no readable image that another fake folder has not given already."
            )
        say_passed_over(passed_over)
        for sentence in skipped:
            log.warning("Skipped: %s", sentence)
        write_study(held.draft, _DESIGN, items, skipped, folders=folders, passed_over=passed_over)
    return Path(out, "study.html")


def analyse_study(study: PathLike, ratings: PathLike | Iterable[PathLike], out: PathLike) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html`, and returns the first's content.

    `ratings` are the CSVs that raters saved, or folders of them. Raises `UsageError`.
    """
    found, shares = read_ratings(study, ratings, [_DESIGN]), {}
    for folder in found.key["folders"]:
        answers = [answers for facts, answers in found.rated() if facts["folder"] == folder]
        called_real = sum(each.count("real") for each in answers)
        shares[folder] = share(called_real, sum(map(len, answers)), len(answers))
    real, *fakes = shares
    rates = [f"{shares[folder]['share']:.1%} for {folder}" for folder in fakes if shares[folder]["count"]]
    summary = f"Fooling rate (answers that called a fake real): {'; '.join(rates) or 'no fake was rated'}."
    rows = {f"{folder} ({'real' if folder == real else 'fake'})": row for folder, row in shares.items()}
    figures = {"fooling_rate": {folder: shares[folder] for folder in fakes}, "real_called_real": shares[real]}
    return write_analysis(out, found, "Pictures that raters called real", rows, summary, **figures)


def _questions(
    files: list[Path], folder: str, fake: bool, taken: dict[Path, str], skipped: list[str]
) -> Iterator[Question]:
    """Yields a folder's pictures in random order, except those whose names another folder has taken."""
    for path in (files[index] for index in np.random.default_rng(0).permutation(len(files))):
        name = path.relative_to(folder)
        while name.suffix.lower() in IMAGE_SUFFIXES:  # One tool writes x.jpg.png, and another x.png.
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
            del photo  # Otherwise each folder's last one would stay in memory.
            yield Question(facts, functools.partial(lambda path: [read_upright(path)], path), [shape])
