"""Fine-tuning, for every task: a run starts from the whole model that `data.start` names.

The config takes the keys that decide the model's scores, and the first state takes its weights.
"""

import copy
import logging
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import absolute
from forensics_core.config import as_flag, chosen_keys, flatten
from forensics_core.layers import Tree
from forensics_core.models import SavedModel
from forensics_core.networks import STATS
from forensics_core.optimisers import TrainState
from forensics_core.workdir import Workdir

_NETWORKS = ("annotator.", "generator.", "network.", "qnet.", "encoder.", "aggregator.")
# A key that begins like one of these belongs to the model, and not to the recipe that trains it.
_MODEL_KEYS = (
    *_NETWORKS,
    *("retoucher.", "inference.", "crowd_discount", "skim", "threshold"),
    *("data.size", "data.max_classes", "data.detail", "data.frames", "data.rate", "data.margin"),
)
_RECIPE_ENDINGS = (".dropout", "retoucher.enabled")
_FREE_ENDINGS = (*_RECIPE_ENDINGS, ".imagenet", ".over_windows")  # The weights fit any value of these.
_ONLY_TRAINS = {"splices": "retoucher", "translation": "annotator"}  # These only serve training.
_TO_FREEZE = "To freeze its encoder under a new aggregator, give it as data.frozen_encoder instead."
log = logging.getLogger("magjax")


def adopt_keys(config: ConfigDict, start: SavedModel, resumed: Mapping[str, Any]) -> None:
    """Gives the config the start model's keys, except those that the user chose. Raises `UsageError`.

    `resumed` is the stored config of a run that has begun, whose values stay.
    """
    own, theirs, chosen = dict(flatten(config)), dict(flatten(start.config)), chosen_keys(config)
    name = config.data.start
    # MAG's retoucher is the model only where it translates.
    fixed = (*_NETWORKS, "retoucher.") if own["task"] == "translation" else _NETWORKS
    chosen_parts = sorted(key for key in chosen if key.startswith(fixed) and not key.endswith(_FREE_ENDINGS))
    for key in "task", "translator.kind", *chosen_parts:
        if key in own and theirs.get(key, own[key]) != own[key]:
            advice = _TO_FREEZE if key.startswith("aggregator.") else "Use a config with that value."
            raise UsageError(f"{name} does not fit this config: its {key} is {theirs[key]}. {advice}")
    if own.get("data.encoded_bags") and not own["data.frozen_encoder"]:
        raise UsageError(f"data.start trains all of {name}, so data.encoded_bags must be 0. {_TO_FREEZE}")

    stored = dict(flatten(resumed)) if resumed and resumed["data"]["start"] == name else {}
    wanted = {key: stored.get(key, value) for key, value in _model_keys(own, theirs, chosen).items()}
    changed = {key: value for key, value in wanted.items() if key not in chosen and own.get(key) != value}
    with config.unlocked(), config.ignore_type():  # A plug-in's network may have keys of its own.
        for key, value in changed.items():
            section, _, leaf = key.rpartition(".")
            (config[section] if section else config)[leaf] = value
    flags = " ".join(as_flag(key, value) for key, value in changed.items())
    log.info("Going on from %s%s", name, f", which sets {flags}" if flags else ".")
    if "aggregator.kind" in changed:
        log.warning("Its aggregator replaces this config's. %s", _TO_FREEZE)


def _model_keys(own: dict[str, Any], theirs: dict[str, Any], chosen: frozenset[str]) -> dict[str, Any]:
    """Returns the values with which the run's model begins as the start model."""
    keys = {k: v for k, v in theirs.items() if k.startswith(_MODEL_KEYS) and not k.endswith(_RECIPE_ENDINGS)}
    if not theirs.get("retoucher.enabled", True):
        keys = {key: value for key, value in keys.items() if not key.startswith("retoucher.")}
        if theirs["annotator.kind"] != own["annotator.kind"]:  # The config's retoucher is sized for its own.
            keys["retoucher.enabled"] = False
    if "inference.sides" in keys and "data.size" in chosen:  # A side of 0 stands for the size of training.
        keys["inference.sides"] = tuple(side or theirs["data.size"] for side in keys["inference.sides"])
    if "first_stage_share" in own:  # That stage would move the features from under the trained head.
        keys["first_stage_share"] = 0.0
    if own.get("data.frozen_encoder"):
        keys["data.frozen_encoder"] = own["data.start"]
    return keys


def with_own_encoder(config: ConfigDict, workdir: Workdir) -> ConfigDict:
    """Has a resumed run read its frozen encoder from its checkpoint, as the named model may have changed."""
    if config.get("data", {}).get("frozen_encoder") and workdir.begun_config():
        config = copy.deepcopy(config)
        config.data.frozen_encoder = absolute(workdir.path)
    return config


def start_weights(
    shapes: TrainState, start: SavedModel, config: ConfigDict, renewed: tuple[str, ...]
) -> Tree:
    """Returns the start model's arrays for a state, by path. Raises `UsageError` if they do not fit.

    The weights under the path `renewed` are left out, so they begin at random. So is a network that the
    model lacks, or one that has another shape and only serves training.
    """
    wanted, saved = flatten_dict(shapes.params | {STATS: shapes.batch_stats}), flatten_dict(start.weights)

    def shapes_of(arrays: Tree, network: str) -> dict[tuple[str, ...], tuple[int, ...]]:
        paths = (path for path in arrays if path[path[0] == STATS] == network)
        return {path: arrays[path].shape for path in paths if not renewed or path[: len(renewed)] != renewed}

    taken: Tree = {}
    for network in shapes.params.keys() & start.weights.keys():
        if shapes_of(wanted, network) == shapes_of(saved, network):
            taken |= {path: saved[path] for path in shapes_of(saved, network)}
        elif network.endswith("critic") or _ONLY_TRAINS.get(config.task) == network:
            log.info("The %s of %s has another shape, so a new one is trained.", network, config.data.start)
        else:
            raise UsageError(f"The {network} of {config.data.start} does not fit this config and its data.")
    return taken


def with_weights(state: TrainState, arrays: Tree) -> TrainState:
    """Returns a new run's state with the arrays from `start_weights`. The optimiser begins afresh."""
    fresh = flatten_dict(state.params | {STATS: state.batch_stats}, keep_empty_nodes=True)
    params = unflatten_dict(fresh | arrays)
    batch_stats = params.pop(STATS)
    average = {name: jax.tree.map(np.array, params.get(name, own)) for name, own in state.average.items()}
    return state._replace(params=params, average=average, batch_stats=batch_stats)
