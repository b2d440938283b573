"""`magjax study`: raters say whether pictures are real, which gives each method's fooling rate."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from forensics_core.study.analysis import share, write_analysis
from forensics_core.study.page import MOST_ITEMS, Design, Item, check_request, write_study
from forensics_core.study.ratings import read_ratings
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.media.files import IMAGE_SUFFIXES, PathLike, images_in, listed
from input_pipeline.media.images import read_upright, upright_size

_DESIGN = Design("real_or_fake", "Is this photograph real or fake?", {"real": "R", "fake": "F"})


def make_study(
    real: PathLike, fake: PathLike | Iterable[PathLike], out: PathLike, *, count: int = 50
) -> Path:
    """Writes `study.html`, whose path it returns, and `key.json`. Raises `UsageError`.

    Up to `count` pictures are drawn from the `real` folder, and from each `fake` one.
    """
    folders = [os.fspath(folder) for folder in (real, *listed(fake))]
    check_request(out, count, MOST_ITEMS // len(folders))
    paths = [images_in(folder) for folder in folders]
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
    items = [
        item for turn in itertools.islice(itertools.zip_longest(*streams), count) for item in turn if item
    ]
    for folder in set(folders) - {item.facts["folder"] for item in items}:
        raise UsageError(f"{folder} has no readable image that another fake folder has not given already.")
    return write_study(out, _DESIGN, items, skipped, folders=folders)


def analyse_study(study: PathLike, ratings: PathLike | Iterable[PathLike], out: PathLike) -> dict[str, Any]:
    """Writes `metrics.json`, `results.json` and `report.html`, and returns the first's content.

    `ratings` are the CSVs that raters saved, or folders of them. Raises `UsageError`.
    """
    found = read_ratings(study, ratings, [_DESIGN])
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
            shape = upright_size(path)[::-1]
        except BadFile as error:
            skipped.append(str(error))
        else:
            facts = {"path": str(path), "folder": folder, "fake": fake}
            yield Item(facts, functools.partial(lambda path: [read_upright(path)], path), [shape])
