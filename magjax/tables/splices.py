"""The tables `splices`, which compares MAG with the paper's six baselines, and `retoucher`, its ablation."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_base.progress import progress
from forensics_core.evaluation import drop_training_files
from forensics_core.reports.out_folder import digest, write_picture, write_table
from forensics_core.reproducing import Recipe, Result, Row, Settings, Setup, Table
from input_pipeline import datasets
from input_pipeline.items import ItemSet
from input_pipeline.media.files import held_out
from input_pipeline.sources import Source, open_for_training, open_source
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.cutouts import SourcePhoto, find_photos, sample_photos
from magjax import evaluation
from magjax.data import upright_image
from magjax.detectors import load_method
from magjax.protocols import FLOORS, method_contender

_PAPERS_SETS = ("casia2", "carvalho", "columbia", "realistic_tampering")
_TEST_SHARE, _VALIDATION_SHARE = 0.15, 0.05  # If CASIA v2 has to train, it holds out these backgrounds.
_COMPOSITES, _COMPOSITE_SIZE = 120, (288, 192)
_DATA = {
    "fantastic_reality": "the paper's set to train on",
    "rough_list": "a file that names its Rough images",
    "realistic_list": "a file that names its Realistic images",
    "casia2": "to test on; without other data to train on, it is split by background",
    **dict.fromkeys(_PAPERS_SETS[1:], "to test on"),
    "train": "a manifest to train on instead; any other NAME=FILE.csv, or data set's name, is tested on",
    "photos": "untouched photos",
}

# The scale `smoke` uses the smallest networks that have every part.
FEW_STEPS = {"num_steps": 2, "threads": 1, "data.size": 32, "data.validation_examples": 1}
TINY_MAG = FEW_STEPS | {"annotator.widths": (4, 4), "retoucher.widths": (4, 4), "discriminator.width": 2}
_TINY_MANTRA = FEW_STEPS | {
    "annotator.trace_widths": (4,),
    "annotator.windows": (3,),
    "inference.sides": (0,),
}
_TINY_LSC = FEW_STEPS | {"network.stages": 1, "network.imagenet": False, "data.group": 2}
_TINY_LSC |= {"inference.patches": 3, "inference.anchors": 2}

_SMALL_MAG: Settings = {"num_steps": 2500, "data.size": 128, "inference.sides": (128, 192)}
_SMALL_MFCN = {
    "num_steps": 750,
    "batch_size": 4,
    "threads": 1,
    "data.size": 128,
    "data.edge_width": 4,
    "optimiser.learning_rate": 1e-4,
    "optimiser.warmup_steps": 20,
}
_WITHOUT = {"retoucher.enabled": False}
# As in the paper, the annotator learns from the spliced picture and from the retouched one.
_ABLATED = {
    "num_steps": 1500,
    "data.size": 64,
    "data.edge_width": 2,
    "retoucher.widths": (12, 16, 24),
    "loss.on_spliced": 1.0,
    "loss.fool_annotator": 10.0,
    "loss.reconstruction": 3.0,  # At the paper's 10, so small a retoucher copies its input.
    "optimiser.beta1": 0.5,
    "inference.sides": (96,),
}
_GUIDED = {"retoucher.guided": True}


def _mag_row(settings: Settings, cpu: Settings, minutes: float, departure: str = "") -> Row:
    """Returns a row of MAG, with `settings` at every scale."""
    recipes = {
        "smoke": Recipe("mag", {**TINY_MAG, **settings}),
        "cpu": Recipe("mag_small", {**cpu, **settings}, minutes),
        "paper": Recipe("mag", settings, 1500),
    }
    return Row(recipes, departure=departure)


_FLOOR_ROWS = {name: Row(model=function) for name, function in FLOORS.items()}
_SPLICE_ROWS = {
    "mag": _mag_row({}, _SMALL_MAG, 20),
    "mfcn": Row(
        {
            "smoke": Recipe("mfcn", FEW_STEPS | {"annotator.imagenet": False}),
            "cpu": Recipe("mfcn", _SMALL_MFCN, 15),
            "paper": Recipe("mfcn", minutes=100),
        }
    ),
    "mantra": Row(
        {
            "smoke": Recipe("mantra_small", _TINY_MANTRA),
            "cpu": Recipe("mantra_small", minutes=8),
            "paper": Recipe("mantra", minutes=900),
        },
        trains_on="photos",
        departure="It is trained here, on fewer kinds of manipulation than its authors' model.",
    ),
    "lsc": Row(
        {
            "smoke": Recipe("lsc_small", _TINY_LSC),
            "cpu": Recipe("lsc_small", minutes=12),
            "paper": Recipe("lsc", minutes=300),
        },
        trains_on="photos",
        departure="It is trained here, where the paper takes its authors' model.",
    ),
    **{name: Row(model=name) for name in ("noi", "cfa", "dct")},
    **_FLOOR_ROWS,
}
_RETOUCHER_ROWS = {
    "with": _mag_row({}, _ABLATED, 15),
    "guided": _mag_row(_GUIDED, _ABLATED, 15, "This retoucher is ours. It sees the mask."),
    "without": _mag_row(_WITHOUT, _ABLATED, 10),
    **_FLOOR_ROWS,
}


@dataclass(frozen=True)
class _Training:
    """What the rows train on, the part of it that is left to test on, and where that leaves the paper."""

    source: Source
    sets: Mapping[str, Source]
    departures: Sequence[str]

    def settings(self) -> Settings:
        source = self.source
        if source.kind != "dataset":
            return {"data.dataset": "", "data.photos" if source.unlabelled else "data.manifest": source.path}
        keys = {"dataset": source.dataset, "source": source.path, "data_dir": source.data_dir}
        keys |= {"train_list": source.train_list, "test_list": source.test_list}
        return {f"data.{key}": value for key, value in keys.items() if value}


def _set_up(
    rough: bool, data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None
) -> Setup:
    """Chooses what to train and to test on.

    `rough` is for the ablation, which trains on rough pastes and tests on realistic ones if it can.
    """
    given = {
        name: Source(
            "dataset", path, dataset=name, data_dir=data_dir, copy_moves=scale == "paper" and name == "casia2"
        )
        if name in datasets.SPLICES
        else Source("manifest", path)
        for name, path in data.items()
        if name not in ("rough_list", "realistic_list", "photos")
    }
    training = _choose_training(rough, data, given, folder, scale)
    sets = {**training.sets, **given}
    departures = [*training.departures]
    if missing := [name for name in _PAPERS_SETS if name not in data and not rough]:
        departures.append(f"These test sets were not given: {', '.join(missing)}.")
    if "casia2" in data and scale != "paper":
        departures.append("CASIA v2's copy-moves are left out.")
    if not sets:
        raise UsageError("There is no set to test on. Give one as --data NAME=DIR.")

    settings = {"training": training.settings()}
    if not training.source.unlabelled:
        files = open_for_training(training.source, _VALIDATION_SHARE)[0]
        if not files.class_names:
            departures.append("The training data has no class maps, so MAG's semantic loss is off.")
        untouched = [item.path for item in files.usable if not item.forged]
        if "photos" not in data and not rough and untouched:
            settings["photos"] = {"data.photos": link_files(untouched, folder / "photos")}
    if "photos" in data:
        settings["photos"] = {"data.photos": data["photos"]}
    if scale == "cpu" and "casia2, held out" in training.sets and "photos" in settings:
        # Alone, 1,400 splices of one set teach a small network that set's objects, and little else.
        sources = f"manifest:{training.source.path}", f"photos:{settings['photos']['data.photos']}"
        settings["training"] = {"data.dataset": "", "data.sources": sources, "data.weights": (1, 1)}
        departures.append("Half of the examples are composites that we make of untouched photos.")
    opened = {name: open_source(source) for name, source in sets.items()}
    # The paper's protocol costs a second pass, and its ablation is not published.
    return Setup(
        settings, {n: functools.partial(_score, n, f, not rough) for n, f in opened.items()}, departures
    )


def _choose_training(
    rough: bool, data: Mapping[str, Path], given: dict[str, Source], folder: Path, scale: str
) -> _Training:
    """Takes the data that is nearest to the paper's out of `given`."""
    instead = "It does not train on FantasticReality, but on"
    if "train" in given:
        return _Training(given.pop("train"), {}, [f"{instead} the manifest {data['train'].name}."])
    if "fantastic_reality" in given:
        lists: dict[str, Any] = {
            "train_list": data.get("rough_list"),
            "test_list": data.get("realistic_list"),
        }
        source = replace(given.pop("fantastic_reality"), **lists)
        unlisted = (
            "FantasticReality is split by source photo, since no lists name its Rough and Realistic images."
        )
        return _Training(source, {"fantastic_reality": source}, [] if source.train_list else [unlisted])
    if "photos" in data and (rough or "casia2" not in given):
        photos = find_photos([str(data["photos"])])
        # A run holds these photos out, so they are new to it as hosts and as donors.
        held = held_out([photo.name for photo in photos], _VALIDATION_SHARE)
        count = 6 if scale == "smoke" else _COMPOSITES
        realistic = _write_composites([p for p in photos if p.name in held], count, folder / "realistic")
        sets = {"realistic composites": Source("manifest", realistic)}
        return _Training(
            Source("real", data["photos"]), sets, [f"{instead} composites that we make of the photos."]
        )
    if "casia2" not in given:
        raise UsageError(
            "There is nothing to train on. Give --data for fantastic_reality, casia2, train or photos."
        )
    if "casia1" in given:
        raise UsageError(
            "CASIA v2 reuses the photos of v1, so a model that trains on it cannot be tested on casia1."
        )
    source = Source("manifest", _split_by_background(given.pop("casia2"), folder / "casia2"))
    split = f"{instead} CASIA v2, of which {_TEST_SHARE:.0%} of the backgrounds are held out to test on."
    return _Training(source, {"casia2, held out": source}, [split])


def _split_by_background(casia2: Source, folder: Path) -> Path:
    """Writes a manifest that keeps a background and its forgeries in one split. A donor may be in more."""
    from input_pipeline.datasets.casia import photo_ids  # It imports TFDS, which other data does not need.

    if (manifest := folder / "split.csv").is_file():
        return manifest
    files = open_source(casia2)
    groups = {item: (*photo_ids(item.path), item.name)[0] for item in files.usable}
    # CASIA v2 has some photos under several ids, and the first one stands for them all.
    contents = {group: digest(item.path) for item, group in groups.items() if not item.forged}
    first = {content: group for group, content in sorted(contents.items(), reverse=True)}
    groups = {item: first.get(contents.get(group, ""), group) for item, group in groups.items()}
    backgrounds = {group for item, group in groups.items() if item.forged}
    test = held_out(backgrounds, _TEST_SHARE)
    validation = held_out(backgrounds - test, _VALIDATION_SHARE)
    rows = []
    for item, group in progress(groups.items(), len(groups), "Splitting CASIA v2"):
        mask = ""
        if item.forged:
            marked = np.asarray(upright_image(files.load(item)).mask, np.uint8)
            mask = write_picture(folder, f"masks/{item.name}.png", 255 * marked)
        split = "test" if group in test else "validation" if group in validation else "train"
        rows.append({"image": item.path, "mask": mask, "group": group, "split": split})
    return _write_manifest(manifest, rows)


def _write_composites(photos: Sequence[SourcePhoto], count: int, folder: Path) -> Path:
    """Writes realistic composites, as many untouched pictures of the same hosts, and their manifest."""
    if (manifest := folder / "files.csv").is_file():
        return manifest
    if not photos:
        raise UsageError("There are too few photos to hold some out for testing.")
    composer, rows = Composer(photos, blending="realistic"), []
    for number in range(2 * count):
        rng = np.random.default_rng(number)
        made = composer.make(number // 2 % len(photos), _COMPOSITE_SIZE, rng, spliced=number % 2 == 0)
        rows.append({"image": write_picture(folder, f"images/{number}.png", made.pixels), "mask": ""})
        if made.mask is not None and made.mask.any():
            rows[-1]["mask"] = write_picture(folder, f"masks/{number}.png", made.mask * np.uint8(255))
    return _write_manifest(manifest, rows)


def _write_manifest(path: Path, rows: Sequence[Result]) -> Path:
    """Writes a manifest whole or not at all, since it marks the work as done."""
    write_table(partial := path.with_suffix(".partial"), rows)
    return partial.replace(path)


def link_files(paths: Sequence[Any], folder: Path) -> Path:
    """Gathers files in a folder as numbered links, since some configs take only whole folders."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths):
        if not (link := folder / f"{number}{path.suffix}").is_symlink():
            link.symlink_to(path)
    return folder


def _score(title: str, files: ItemSet, paper: bool, model: Any) -> list[Result]:
    method = load_method(model)
    (test_set,) = drop_training_files({title: files}, {"this row": model}, None, [False]).values()
    scores, _ = evaluation.score_images(title, test_set, {method.name: method_contender(method)}, "", paper)
    return scores.rows


def _made_up(folder: Path) -> dict[str, Path]:
    for number, photo in enumerate(sample_photos()):
        write_picture(folder, f"photos/{number}.png", photo.pixels()[::4, ::4])
    return {"photos": folder / "photos"}


def _takes(name: str, path: Path) -> bool:
    return name in datasets.SPLICES or path.suffix.lower() == ".csv"


SPLICES = Table(
    "MAG and the paper's baselines",
    _SPLICE_ROWS,
    _DATA | {"photos": "untouched photos for ManTra-Net and LSC, in place of the training data's"},
    _made_up,
    functools.partial(_set_up, False),
    replace(evaluation.LAYOUT, headline=("ap", "paper_map", "image_auc")),
    evaluation.statistics,
    evaluation.counts,
    takes=_takes,
)
RETOUCHER = replace(
    SPLICES,
    title="The annotator with and without a retoucher",
    rows=_RETOUCHER_ROWS,
    data=_DATA | {"photos": "without FantasticReality, it trains on rough composites of these"},
    set_up=functools.partial(_set_up, True),
    layout=evaluation.LAYOUT,
)
