"""`magjax evaluate`: scores splice detectors, and other tools' maps and scores, against masks."""

import functools
import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from forensics_base.errors import BadFile, UsageError
from forensics_base.locations import PathLike
from forensics_core import evaluation
from forensics_core.evaluation import Row, Scores, TestSet
from forensics_core.evaluation_flags import Paths, as_list, paired
from forensics_core.exchange.scores import scores_of
from forensics_core.intervals import Statistic, detection_statistics, mean
from forensics_core.models import model_name, or_default
from forensics_core.reports.out_folder import OutFolder
from forensics_core.reports.pages import Report
from forensics_core.summary import Layout, Metrics, Summary, short_names
from input_pipeline.datasets import takes_lists
from input_pipeline.folders import ByName, by_stem
from input_pipeline.items import Item, ItemSet
from input_pipeline.media.masks import is_figure, open_maps
from input_pipeline.media.pixels import resize, upright
from input_pipeline.sources import Source, open_source
from magjax import protocols
from magjax.detectors import load_method
from magjax.methods import Detection, Detector, Method
from magjax.protocols import DEGRADATIONS, FLOORS, Contender, Gallery, Trial, judge, method_contender

log = logging.getLogger("magjax")

_PIXELS = {"ap": "AP", "f1": "F1", "iou": "IoU", "pixel_auc": "pixel AUC"}
_KINDER = {
    "paper_map": "mAP",
    "paper_p_map": "p-mAP",
    "paper_ciou": "cIOU",
    "ap_better_sign": "AP, better sign",
}
_IMAGES = {
    "image_auc": "image AUC",
    "image_f1": "image F1",
    "detection_rate": "found",
    "false_alarm_rate": "false alarms",
}
LAYOUT = Layout(
    {"Pixels, by the strict protocol": _PIXELS, "Images": _IMAGES, "Kinder protocols": _KINDER},
    headline=("ap", "image_auc"),
    decisive={"ap": "pixel AP", "image_auc": "image AUC"},
    counts=("spliced", "unmasked", "authentic", "blind", "skipped", "training_files_left_out"),
    floors=tuple(FLOORS),
    rows_file="images.csv",
)


def evaluate(
    out: PathLike,
    *,
    dataset: str | Sequence[str] | None = None,
    data: Paths = None,
    data_dir: PathLike | None = None,
    split: str | Sequence[str] = "test",
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    copy_moves: bool = False,
    images: Paths = None,
    masks: Paths = None,
    authentic: Paths = None,
    manifest: Paths = None,
    mask_rule: str | Sequence[str] = "",
    models: Sequence[PathLike | Detector] | Mapping[str, PathLike | Detector] = (),
    maps: Sequence[PathLike] = (),
    scores: Sequence[PathLike] = (),
    degrade: str = "",
    robustness: bool = False,
    strict_only: bool = False,
    with_trained_on: bool = False,
) -> dict[str, Any]:
    """Scores methods on data sets, folders and manifests, and writes the figures and a report to `out`.

    Returns each method's figures or, of several sets, each set's methods. `models` may hold functions of
    your own. The other arguments are the command's flags, with lists for repeated ones. Raises `UsageError`.
    """
    protocols.degradation(degrade)  # A wrong recipe is refused before the slow parts.
    tools = list(dict.fromkeys(map(os.fspath, as_list(maps))))
    lists = list(dict.fromkeys(map(os.fspath, as_list(scores))))
    if degrade and (tools or lists or robustness):
        raise UsageError(
            "--degrade goes with neither --maps and --scores, which are already made, nor --robustness."
        )
    names, forged, tables = as_list(dataset), as_list(images), as_list(manifest)
    if not (given := names + forged + tables) or not all(given):
        raise UsageError("Give either --dataset with --data, or --images with --masks, or --manifest.")
    if copy_moves and not names:
        raise UsageError("--copy_moves goes with --dataset.")
    if (train_list or test_list) and not names:
        log.warning("--train_list and --test_list are ignored without --dataset.")
    if any(as_list(mask_rule)) and not forged + tables:
        raise UsageError("--mask_rule goes with --images or --manifest. A data set knows its own masks.")
    if set(as_list(split)) - {"test", "all", ""} and not names + tables:
        log.warning("--split is ignored: a folder is scored whole.")
    sources = _datasets(names, data, train_list, test_list, data_dir=data_dir, copy_moves=copy_moves)
    sources += _own_files(forged, masks, authentic, tables, mask_rule)
    chosen_splits = iter(paired("split", split, shared=True, dataset=names, manifest=tables))
    splits = [None if source.kind == "folders" else next(chosen_splits) for source in sources]

    with OutFolder(out, [*evaluation.FILES, LAYOUT.rows_file]) as folder:
        chosen = evaluation.named_models(models)
        if not chosen and not tools and not lists:
            chosen = [("", or_default(None))]
        # A calibrated method goes by its folder, so that it can be compared with the method itself.
        methods = [load_method(m, name or ("" if callable(m) else model_name(m))) for name, m in chosen]
        evaluation.check_distinct([*(method.name for method in methods), *tools, *lists, *FLOORS])
        sets = dict(zip(short_names(given), map(open_source, sources, splits), strict=True))
        contenders = {method.name: method_contender(method) for method in methods}
        contenders |= {tool: _maps_contender(tool, sets, _other_folders(sources, tools)) for tool in tools}
        contenders |= {path: _scores_contender(path, sets) for path in lists}
        contenders |= {name: method_contender(Method(name, floor)) for name, floor in FLOORS.items()}

        trained = {method.name: model for method, (_, model) in zip(methods, chosen, strict=True)}
        keep = [with_trained_on or each == "train" for each in splits]
        test_sets = evaluation.drop_training_files(sets, trained, data_dir, keep)
        swept = {name: contenders[name] for name in trained if robustness}
        arguments = [*given, *tools, *lists, *as_list(data), *as_list(masks), *as_list(authentic)]
        report = Report("magjax", "evaluate.html", arguments=filter(None, arguments))

        found, metrics, pictures = {}, {}, {}
        for title, test_set in test_sets.items():
            found[title], galleries = score_images(title, test_set, contenders, degrade, not strict_only)
            figures = {name: statistics(rows) for name, rows in found[title].by_method.items()}
            entries = found[title].metrics(figures, counts)
            metrics[title] = {method: entry | {"degrade": degrade} for method, entry in entries.items()}
            if swept:
                _sweep(test_set, swept, metrics[title])
            pictures[title] = _pictures(report, metrics[title], galleries)
        warnings = [f"Every image first went through {degrade}."] if degrade else []
        if mapless := [name for name, contender in contenders.items() if not contender.gives_map]:
            warnings.append(f"These give scores and no maps, so no pixel figures: {', '.join(mapless)}.")
        summary = Summary(LAYOUT, metrics, [*warnings, *_blind_spots(found)])
        return evaluation.write_evaluation(folder.draft, report, summary, found, metrics, pictures=pictures)


def _datasets(
    names: list[str], data: Paths, train_list: PathLike | None, test_list: PathLike | None, **options: Any
) -> list[Source]:
    # If no set takes list files, all are given them, so that one refuses them.
    with_lists = list(filter(takes_lists, names)) or names
    lists: dict[str, Any] = {"train_list": train_list, "test_list": test_list}
    return [
        Source("dataset", download, dataset=name, **options, **(lists if name in with_lists else {}))
        for name, download in zip(names, paired("data", data, dataset=names), strict=True)
    ]


def _own_files(
    forged: list[PathLike], masks: Paths, authentic: Paths, tables: list[PathLike], mask_rule: Any
) -> list[Source]:
    truths, honest = paired("masks", masks, images=forged), paired("authentic", authentic, images=forged)
    if not all(truths):
        raise UsageError("Give --masks for each --images. A --manifest can list forgeries that have none.")
    rules = iter(paired("mask_rule", mask_rule, shared=True, images=forged, manifest=tables))
    folders = [
        Source("folders", path, masks=own_masks, authentic=own_authentic, mask_rule=next(rules) or "")
        for path, own_masks, own_authentic in zip(forged, truths, honest, strict=True)
    ]
    return folders + [Source("manifest", path, mask_rule=next(rules) or "") for path in tables]


def _other_folders(sources: Sequence[Source], tools: Sequence[str]) -> list[PathLike]:
    """Returns the folders of photos and masks, which may lie among the maps. Masks may serve as maps."""
    folders = [source for source in sources if source.kind == "folders"]
    photos = [path for source in folders for path in (source.path, source.authentic) if path]
    masks = [source.masks for source in folders if source.masks]
    return photos + [path for path in masks if os.path.realpath(path) not in map(os.path.realpath, tools)]


def _maps_contender(tool: str, sets: Mapping[str, ItemSet], other_folders: Sequence[PathLike]) -> Contender:
    names = {title: [item.name for item in files.usable] for title, files in sets.items()}
    folders = _map_folders(tool, names)
    finders = {title: ByName(folder, "map", other_folders) for title, folder in folders.items()}
    readers = {title: open_maps(folder) for title, folder in folders.items()}
    namesakes = {title: by_stem(own) for title, own in names.items()}

    @functools.cache
    def warn_once(folder: Path) -> None:
        log.warning("Maps in %s of another size than their image are resized.", folder)

    def examine(trial: Trial, pixels: np.ndarray) -> Detection:
        image = trial.image
        rivals = namesakes[trial.set][image.name]
        if image.mask is None and rivals.count(image.name) > 1:
            raise BadFile(f"The authentic {image.name} has no map of its own: a spliced image has its name.")
        map = readers[trial.set](finders[trial.set].find(image.name, rivals))
        if map.shape != upright(image.pixels[..., 0], image.orientation).shape:
            warn_once(folders[trial.set])
        return Detection.of(resize(map, *upright(pixels[..., 0], image.orientation).shape))

    return Contender(examine)


def _scores_contender(path: str, sets: Mapping[str, ItemSet]) -> Contender:
    look_up, no_map = scores_of(path, sets, "images"), np.zeros((1, 1), np.float32)
    return Contender(lambda trial, _: Detection(no_map, look_up(trial.set, trial.item)), gives_map=False)


def _map_folders(tool: str, names: Mapping[str, Sequence[str]]) -> dict[str, Path]:
    """Returns each set's folder of maps. Of several sets, that may be a subfolder of its name."""
    own = {title: Path(tool, title.lstrip("/")) for title in names}
    folders = {title: path if len(own) > 1 and path.is_dir() else Path(tool) for title, path in own.items()}
    owners: dict[str, str] = {}
    for title in (title for title, folder in folders.items() if folder == Path(tool)):
        for image in names[title]:
            if (other := owners.setdefault(Path(image).stem.lower(), title)) != title:
                raise UsageError(
                    f"{other} and {title} both have an image named like {image}, so their maps cannot be "
                    f"told apart. Put them in {own[other]} and {own[title]}."
                )
    return folders


def score_images(
    title: str,
    test_set: TestSet,
    contenders: Mapping[str, Contender],
    recipe: str,
    paper: bool,
    quiet: bool = False,
) -> tuple[Scores, dict[str, Gallery]]:
    """Makes one pass over a set. `recipe` degrades what the methods see, and `paper` adds its protocol."""
    galleries = {name: Gallery() for name in contenders}
    inverted = []  # For each mask, this says whether it seems to mark the background.

    def load(item: Item) -> Trial:
        image = test_set.files.load(item)
        if image.note and not quiet:
            log.warning("%s: %s", image.name, image.note)
        if image.mask is not None:
            if not (image.mask if image.ignored is None else image.mask & ~image.ignored).any():
                raise BadFile(f"The mask of {image.name} marks nothing.")
            if not image.mask.all():
                inverted.append(is_figure(~image.mask))
        return Trial(title, image, protocols.degraded(image, recipe), item)

    def start_row(method: str, item: Item) -> Row:
        kind = "spliced" if item.forged else "authentic"
        return {"method": method, "path": item.name or None, "kind": kind}

    judges = {
        name: functools.partial(judge, name, own, galleries[name], paper) for name, own in contenders.items()
    }
    scores = evaluation.score_set(title, test_set, load, judges, start_row, quiet)
    scores.rows = [row for rows in scores.by_method.values() for row in rows]
    if 2 * sum(inverted) > len(inverted) and not quiet:
        scores.notes.append(
            f"{sum(inverted)} of {len(inverted)} masks mark most of the picture and of its border, so they "
            "may be read the wrong way round. If black is the splice, give --mask_rule=dark."
        )
        log.warning("%s: %s", title, scores.notes[-1])
    return scores, galleries


def statistics(rows: Sequence[Row]) -> dict[str, Statistic]:
    """Returns one method's figures, given its row for each image."""

    def column(key: str) -> dict[int, Any]:
        return {file: row[key] for file, row in enumerate(rows) if key in row}

    spliced = {file: kind == "spliced" for file, kind in column("kind").items()}
    whole = detection_statistics(column("score"), spliced, column("calibration_file"))
    means = {key: Statistic.of_values(mean, column(key)) for key in _PIXELS | _KINDER}
    return means | {key: whole[key.removeprefix("image_")] for key in _IMAGES}


def counts(rows: Sequence[Row]) -> Row:
    """Returns the numbers of files of each kind in one method's rows."""
    kinds = Counter(row["kind"] for row in rows if not row["error"])
    return {
        "spliced": kinds["spliced"],
        "unmasked": kinds["spliced"] - sum("ap" in row for row in rows),
        "authentic": kinds["authentic"],
        "blind": sum("blind" in row for row in rows),
    }


def _blind_spots(scores: Mapping[str, Scores]) -> Iterator[str]:
    for title, own in scores.items():
        for method, rows in own.by_method.items():
            if reasons := Counter(row["blind"] for row in rows if "blind" in row):
                ((commonest, _),) = reasons.most_common(1)
                share = f"{reasons.total()} of the {sum(not row['error'] for row in rows)} images"
                yield (
                    f"{method} could see nothing in {share} of {title}, so its scores of them are no "
                    f"evidence. The commonest reason: {commonest}"
                )


def _sweep(test_set: TestSet, contenders: Mapping[str, Contender], metrics: Metrics) -> None:
    """Adds to each method's entry its strict figures under each level of each degradation."""
    keys = [key for key in LAYOUT.titles if not key.startswith("paper")]
    for recipe in (f"{name}:{level}" for name, kind in DEGRADATIONS.items() for level in kind.sweep):
        scores, _ = score_images(recipe, test_set, contenders, recipe, paper=False, quiet=True)
        for name, rows in scores.by_method.items():
            found, faults = statistics(rows), scores.faults[name]
            figures = {key: found[key].value for key in keys}
            metrics[name].setdefault("robustness", {})[recipe] = figures | {"failed": len(faults)}
            if len(faults) > metrics[name]["failed"]:
                log.warning("With %s, %s failed on %d images. %s", recipe, name, len(faults), faults[0])


def _pictures(report: Report, metrics: Metrics, galleries: Mapping[str, Gallery]) -> dict[str, Any]:
    """Returns one set's plots and cases, as the template takes them."""
    curves = {name: each.precision_sums / each.count for name, each in galleries.items() if each.count}
    swept = any("robustness" in entry for entry in metrics.values())
    return {
        "curves": report.add(_plot_precision_recall(curves), "PNG") if curves else None,
        "robustness": report.add(_plot_robustness(metrics), "PNG") if swept else None,
        "cases": {
            name: [(case.name, case.ap, list(map(report.add, case.pictures))) for case in gallery.cases]
            for name, gallery in galleries.items()
            if name not in FLOORS
        },
    }


def _plot_precision_recall(precisions: Mapping[str, np.ndarray]) -> np.ndarray:
    figure, lines = Figure((8, 4.5), dpi=120, layout="constrained"), {}
    axes = figure.subplots()
    axes.set(xlabel="recall", ylabel="precision, mean over images", xlim=(0, 1), ylim=(0, 1.02))
    for name, precision in precisions.items():
        (lines[name],) = axes.plot(protocols.RECALLS, precision, "--" if name in FLOORS else "-")
    return evaluation.draw_plot(figure, lines)


def _plot_robustness(metrics: Metrics) -> np.ndarray:
    """Plots the strict AP against each degradation. The floors ignore the picture, so they are level."""
    figure, lines = Figure((13, 3.6), dpi=110, layout="constrained"), {}
    panels = figure.subplots(1, len(DEGRADATIONS), sharey=True)
    panels[0].set(ylabel="AP", ylim=(0, 1))
    for axes, (key, kind) in zip(panels, DEGRADATIONS.items(), strict=True):
        axes.set(xlabel=kind.title)
        for name, entry in metrics.items():
            if "robustness" in entry or name in FLOORS:
                swept = [entry.get("robustness", {}).get(f"{key}:{at}", entry)["ap"] for at in kind.sweep]
                ticks = ["none", *map(str, kind.sweep)]
                (lines[name],) = axes.plot(ticks, [entry["ap"], *swept], "--" if name in FLOORS else "o-")
    return evaluation.draw_plot(figure, lines)
