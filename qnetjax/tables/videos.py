"""The tables `videos`, which is the supplement's Table 2, and `aggregation`, the detector's ablation."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from forensics_base.locations import PathLike
from forensics_core.config import load_config
from forensics_core.reproducing import Recipe, Row, Settings, Setup, Table
from forensics_core.summary import Layout
from qnetjax import video_evaluation
from qnetjax.tables import video_sets
from qnetjax.tasks import train

_SHORT_RUN = {
    "validate_every": 1000,
    "checkpoint_every": 500,
    "keep_checkpoints": 1,
    "threads": 1,
    "false_alarms": 0.0,
    "data.validation_share": 0.03,
    "data.validation_examples": 8,
    "optimiser.warmup_steps": 20,
    "optimiser.decay_from": 0.5,
    "optimiser.clip_norm": 1.0,
}
_SMOKE = _SHORT_RUN | {
    "num_steps": 30,
    "batch_size": 4,
    "micro_batch_size": 4,
    "data.size": 32,
    "data.tracks": 2,
    "data.frames": 2,
    "data.rate": 5,
    "data.validation_examples": 1,
    "encoder.imagenet": False,
    "encoder.blocks": 1,
    "encoder.narrowing": 16,
    "aggregator.width": 8,
    "optimiser.learning_rate": 1e-2,
    "optimiser.warmup_steps": 0,
}
# A bag is a swap beside its original. All that they share cancels in the gradient, so fewer steps suffice.
_SMALL = _SHORT_RUN | {
    "num_steps": 2000,
    "batch_size": 8,
    "micro_batch_size": 8,
    "data.size": 64,
    "data.margin": 1.1,
    "data.tracks": 2,
    "data.mixed": False,
    "data.varied_share": 0.9,
    "optimiser.learning_rate": 2e-3,
}
_RESNET = {"encoder.kind": "resnet18", "encoder.blocks": 2, "optimiser.learning_rate": 3e-4}
_CLIPS = {"batch_size": 4, "data.frames": 4, "data.rate": 5}
_BAGS = _RESNET | {"data.mixed": True, "data.frames": 2, "aggregator.width": 32}
_WEIGHTS = {"xception": "ImageNet", "c3d": "Sports-1M", "i3d": "Kinetics"}  # which the user has to bring


def _published(*percents: float) -> dict[str, float]:
    keys = ("accuracy", "auc", "localisation_map")
    return {key: round(percent / 100, 3) for key, percent in zip(keys, percents, strict=False)}


def _method(
    name: str,
    figures: tuple[float, ...],
    cpu: Settings,
    minutes: tuple[float, float],
    smoke: Settings | None = None,
) -> Row:
    """Returns the row of a config. Its `minutes` are those of `cpu` and of `paper`."""
    recipes = {
        "smoke": Recipe(name, {**_SMOKE, **(smoke or {})}),
        "cpu": Recipe(name, {**_SMALL, **cpu}, minutes[0]),
        "paper": Recipe(name, minutes=minutes[1]),
    }
    return Row(recipes, trains_on=name if name in _WEIGHTS else "training", published=_published(*figures))


_MESONET, _TINY_RESNET = (
    {"encoder.kind": "mesonet"},
    {"encoder.kind": "resnet18", "optimiser.learning_rate": 1e-3},
)
_METHODS = {
    "xception": _method(
        "xception", (55.3, 57.0, 18.6), {"encoder.blocks": 2, "encoder.narrowing": 4}, (3, 200)
    ),
    "mesonet": _method("mesonet", (56.7, 58.1, 19.2), {"data.size": 128}, (8, 60)),
    "patch_forensics": _method("patch_forensics", (60.3, 63.4, 19.5), {"encoder.narrowing": 4}, (3, 100)),
    "fwa": _method("fwa", (60.9, 63.7, 19.6), _RESNET, (5, 600), _TINY_RESNET),
    "tsn": _method("tsn", (63.1, 64.6, 22.5), _RESNET | {"batch_size": 4}, (5, 200), _TINY_RESNET),
    "c3d": _method(
        "c3d",
        (65.5, 66.3, 24.7),
        _CLIPS | {"encoder.narrowing": 8, "optimiser.learning_rate": 2e-4},  # It has no norm.
        (5, 400),
        {"optimiser.learning_rate": 1e-3},
    ),
    "i3d": _method(
        "i3d", (70.9, 71.7, 30.8), _CLIPS | {"encoder.blocks": 1, "encoder.narrowing": 4}, (5, 1200)
    ),
    "smil": _method("smil", (60.8, 62.3), _BAGS, (8, 500), _MESONET),
    "ffiw": _method("ffiw", (71.3, 73.5, 31.1), _BAGS, (8, 500), _MESONET),
}
_METHODS["smil"] = replace(_METHODS["smil"], departure="It was built without its paper.")


def _set_up_methods(data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None) -> Setup:
    setup = video_sets.set_up(
        {name: data[name] for name in data if name not in _WEIGHTS}, scale, folder, data_dir
    )
    training, departures = dict(setup.training), [*setup.departures]
    for name, source in _WEIGHTS.items():
        training[name] = setup.training["training"]
        if name in data and scale == "paper":
            training[name] = {**training[name], "data.pretrained": data[name]}
        else:
            why = "they were not given" if scale == "paper" else "it is narrowed"
            departures.append(f"{name} starts from random weights and not from {source}'s, since {why}.")
    return replace(setup, training=training, departures=departures)


_ON_FEATURES = _SHORT_RUN | {
    "num_steps": 600,
    "batch_size": 16,
    "micro_batch_size": 16,
    "data.size": 126,
    "data.tracks": 3,
    "data.frames": 8,
    "data.frozen_encoder": "shipped_self_blends",
    "data.validation_examples": 2,
    "data.varied_share": 0.9,
    "encoder.kind": "dinov2",
    "aggregator.width": 32,
    "optimiser.learning_rate": 5e-4,
}


def _variant(settings: Settings, name: str = "ffiw", **fields: Any) -> Row:
    """Returns a row of the ablation. Only at the scale `paper` does it train an encoder of its own."""
    recipes = {
        "smoke": Recipe(name, {**_SMOKE, **_MESONET, **settings}),
        "cpu": Recipe(name, {**_ON_FEATURES, **settings}, 3),
        "paper": Recipe(name, settings, 500),
    }
    return Row(recipes, **fields)


_VARIANTS = {
    "ffiw": _variant({}, published=_METHODS["ffiw"].published),
    "without_short_term": _variant({"aggregator.without": "short_term"}),
    "without_long_term": _variant({"aggregator.without": "long_term"}),
    "without_attention": _variant({"aggregator.without": "attention"}),
    "smil": _variant({}, "smil", published=_METHODS["smil"].published, departure=_METHODS["smil"].departure),
    "face_labels": _variant(
        {"aggregator.kind": "plain", "loss.video": 0.0, "loss.track": 1.0, "loss.entropy": 0.0}
    ),
}


def _set_up_variants(data: Mapping[str, Path], scale: str, folder: Path, data_dir: PathLike | None) -> Setup:
    setup = video_sets.set_up(data, scale, folder, data_dir, brief=True)
    training, departures = dict(setup.training["training"]), [*setup.departures]
    if scale == "smoke":  # The shipped encoder would need a download.
        train(load_config("mesonet", {**_SMOKE, **training}), folder / "encoder")
        training["data.frozen_encoder"] = folder / "encoder"
        training["data.paired"] = True
    if training.get("data.paired"):
        departures.append("Half of the fakes in training are swapped in a part of their track only.")
    return replace(setup, training={"training": training}, departures=departures)


_TITLES = {
    key: video_evaluation.TITLES[key] for key in ("accuracy", "auc", "localisation_map", "ranked_first")
}
VIDEOS = Table(
    "The multi-person detector and the paper's baselines",
    _METHODS,
    video_sets.DATA
    | {name: f"its weights from {source}, for the scale paper" for name, source in _WEIGHTS.items()},
    video_sets.made_up,
    _set_up_methods,
    Layout(
        {"Videos in which a face was judged, and their tracks": _TITLES},
        headline=("auc", "localisation_map"),
        decisive={"auc": "AUC"},
        counts=video_evaluation.LAYOUT.counts,
        rows_file="videos.csv",
    ),
    video_sets.statistics,
    video_evaluation.counts,
    published_on="FFIW-10K val",
    takes=video_sets.takes,
)
AGGREGATION = replace(
    VIDEOS,
    title="The detector's aggregation, with each part left out",
    rows=_VARIANTS,
    data=video_sets.DATA,
    set_up=_set_up_variants,
)
