"""The tasks that `magjax` trains, and the main one: an annotator that finds splices, in MAG's game or alone.

A task checks its config, opens its data, and hands the loop a first state, a step, examples and a validation.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import devices, loop, networks
from forensics_core.config import require, require_choice
from forensics_core.layers import Tree, fold_in, from_uint8, pmean, to_uint8
from forensics_core.logbook import log_loss_terms
from forensics_core.loop import Tasks
from forensics_core.metrics import Ranking
from forensics_core.optimisers import Arrays, Losses, Optimiser, TrainState, build_optimiser
from input_pipeline.batches import Examples, stream
from input_pipeline.splices.composites import BLENDINGS
from magjax import short_runs
from magjax.annotators import build_annotator
from magjax.calibration import CALIBRATOR
from magjax.data import PATHS, Data, open_data, with_classes
from magjax.detectors import read_model
from magjax.losses import Labels, Terms
from magjax.models import UNet
from magjax.step import Batch, Mag, train_step

TASKS = Tasks(
    "magjax",
    "configs/mag.py",
    {
        "splices": __name__,
        "translation": "magjax.translation.task",
        "mantra": "magjax.baselines.tasks",
        "lsc": "magjax.baselines.tasks",
    },
)
INFERENCE_KEYS = tuple(f"inference.{key}" for key in ("sides", "keep_shape", "mirror", "smoothing"))
GRID_COLUMNS = 6
ReadBatch = Callable[[Arrays, int], Batch]  # It takes stacked examples and the number of classes.
_MIN_SIZE = 32
_ANNOTATOR_TERMS = ("on_spliced", "on_retouched", "on_authentic", "fool_annotation_critic")
_RETOUCHER_TERMS = (
    "fool_annotator",
    "semantic",
    "reconstruction",
    "structure",
    "palette",
    "fool_image_critic",
)
log = logging.getLogger("magjax")


def train(config: ConfigDict, workdir: PathLike) -> None:
    """Trains, or goes on from the workdir's last checkpoint. Raises `UsageError` and `RunStopped`."""
    TASKS.train(config, workdir)


@TASKS.task(
    "splices",
    command="detect",
    paths=PATHS,
    free=INFERENCE_KEYS,
    under_one=("_share", "smoothing"),
    read=read_model,
    calibrator=CALIBRATOR,
)
def splices_task(config: ConfigDict) -> loop.Task:
    """Builds the task of finding splices."""
    require(config, "data.edge_width", config.data.edge_width > 0, "at least 1")
    require(config, "inference.sides", min(config.inference.sides, default=-1) >= 0, "one or more sizes")
    require_choice(config, "data.blending", BLENDINGS)
    check_networks(config)
    check_supervision(config, "mask", "edge", "image")
    data = open_data(config.data, with_authentic=needs_authentic(build_mag(config, 0)))
    if config.data.start:
        data = with_classes(data, read_model(config.data.start).facts["class_names"])
    mag = build_mag(config, len(data.class_names))
    validate = validator(mag.annotator, mag.retoucher, data.validation, config.data.validation_examples)
    return dataclasses.replace(mag_task(config, data, splice_batch), validate=validate)


def splice_batch(arrays: Arrays, num_classes: int) -> Batch:
    """Turns stacked examples of `magjax.data` into A and, if they have authentic images, B."""
    labels = functools.partial(Labels.of, num_classes=num_classes)
    a_labels = labels(arrays["mask"], arrays["edge"], arrays["classes"], arrays["has_classes"])
    if "authentic" not in arrays:
        return Batch(from_uint8(arrays["spliced"]), a_labels)
    empty = jnp.zeros_like(arrays["mask"])
    b_labels = labels(empty, empty, arrays["authentic_classes"], arrays["authentic_has_classes"])
    return Batch(from_uint8(arrays["spliced"]), a_labels, from_uint8(arrays["authentic"]), b_labels)


# These functions turn a config into MAG's networks and step. Translation uses them too.


def build_mag(config: ConfigDict, num_classes: int, compute_dtype: str = "float32") -> Mag:
    """Builds the networks and the loss. A network that is switched off is None, and costs nothing."""
    known = {field.name for field in dataclasses.fields(short_runs.ShortRunLoss)}
    loss = short_runs.ShortRunLoss(**{key: value for key, value in config.loss.items() if key in known})
    retoucher = None
    if config.retoucher.enabled:
        retoucher = short_runs.build_retoucher(config.retoucher, compute_dtype)
    else:
        # B̂ is then A itself, so the two supervised terms are one, which either weight switches on.
        off: dict[str, Any] = dict.fromkeys(("on_retouched", *_RETOUCHER_TERMS), 0.0)
        loss = dataclasses.replace(loss, on_spliced=loss.on_spliced or loss.on_retouched, **off)
    critic = short_runs.build_critic(config.discriminator, compute_dtype)
    return Mag(
        annotator=build_annotator(config.annotator, num_classes, compute_dtype),
        retoucher=retoucher,
        annotation_critic=critic if loss.fool_annotation_critic else None,
        image_critic=critic if loss.fool_image_critic else None,
        num_classes=num_classes,
        loss=loss,
    )


def needs_authentic(mag: Mag) -> bool:
    """Says whether any term needs the authentic image B."""
    palette = getattr(mag.loss, "palette", 0)
    return bool(mag.loss.on_authentic or mag.annotation_critic or mag.image_critic or palette)


def mag_task(config: ConfigDict, data: Data, read_batch: ReadBatch) -> loop.Task:
    """Builds the task that trains MAG's networks on `data`. The caller adds a validation."""
    mag = build_mag(config, len(data.class_names), config.compute_dtype)
    optimiser = build_optimiser(config, loop.total_steps(config, data.training), averaged=["annotator"])
    start = {} if config.data.start else networks.starting_variables(mag.annotator)
    frozen, teacher = networks.frozen_variables(mag.annotator), None
    if config.data.get("teacher"):
        teacher, frozen["teacher"] = _teacher(config, mag)
    _log_terms(config, mag)

    def init(key: jax.Array, frozen: Tree) -> TrainState:
        size = config.data.size
        images = jnp.zeros((1, size, size, 3))
        raw, variables = networks.init(mag.annotator, jax.random.fold_in(key, 2), frozen, images, start=start)
        networks.require_shape(mag.annotator, raw, 1, size, size, 2 + mag.num_classes)
        return optimiser.init(mag.init(key, size, given=networks.weights_of({"annotator": variables})))

    return loop.Task(
        init=init,
        step=build_step(mag, optimiser, read_batch, config.seed, teacher),
        examples=data.training,
        frozen=frozen,
        facts={"class_names": data.class_names},
    )


def _teacher(config: ConfigDict, student: Mag) -> tuple[nn.Module, Tree]:
    """Returns the annotator of `data.teacher` in its fastest form, and its variables."""
    alone = not (student.retoucher or student.annotation_critic)
    require(config, "data.teacher", alone, "empty unless the retoucher and the annotation critic are off")
    saved = read_model(config.data.teacher).for_training()
    require(config, "data.teacher", saved.config["task"] == "splices", "a model of the task splices")
    module = build_annotator(saved.config["annotator"], len(saved.facts["class_names"]), config.compute_dtype)
    check_size(config.data.size, annotator=student.annotator, teacher=module)
    variables = networks.variables_of(saved.weights, "annotator", networks.frozen_variables(module))
    return networks.fastest_form(module, variables)


def build_step(
    mag: Mag, optimiser: Optimiser, read_batch: ReadBatch, seed: int, teacher: nn.Module | None = None
) -> devices.Step:
    """Returns the loop's step: MAG's, or plain supervised learning if the annotator has no adversary.

    Any registered annotator will do, also one with batch norm or a frozen backbone. A `teacher` is an
    annotator to imitate, whose variables are `frozen["teacher"]`.
    """

    def step(state: TrainState, frozen: Tree, arrays: Arrays, axis: str | None) -> tuple[TrainState, Losses]:
        batch, keys = read_batch(arrays, mag.num_classes), devices.example_keys(seed, arrays["index"])
        if not needs_authentic(mag):
            batch = Batch(batch.a, batch.a_labels)

        def apply_annotator(annotator: nn.Module, params: Tree, images: jax.Array, keys: jax.Array) -> Tree:
            weights = {"annotator": params, networks.STATS: state.batch_stats}
            variables = networks.variables_of(weights, "annotator", frozen)
            return networks.apply_training(annotator, variables, keys, images, axis_name=axis)

        retoucher = short_runs.with_mask(mag.retoucher, batch.a_labels.maps[..., 0] > 0)
        bound = dataclasses.replace(mag, retoucher=retoucher, apply_annotator=apply_annotator)
        if mag.retoucher or mag.annotation_critic:
            params, opt_state, terms, passes = train_step(
                bound, optimiser.rule, state.params, state.opt_state, batch, keys, axis
            )
            after = optimiser.advance(state, params, opt_state, networks.mean_stats({"annotator": passes}))
        else:
            teach = functools.partial(networks.apply, teacher, frozen["teacher"]) if teacher else None
            found = jax.grad(_supervised_loss, has_aux=True)(state.params, bound, batch, keys, teach)
            gradients, (terms, batch_stats) = pmean(found, axis)
            after = optimiser.update(state, gradients, batch_stats)
        return after, {f"loss_{name}": value for name, value in terms.items()}

    return step


def _supervised_loss(
    params: Tree, mag: Mag, batch: Batch, keys: jax.Array, teach: Callable[..., jax.Array] | None
) -> tuple[jax.Array, tuple[Terms, Tree]]:
    """Returns the annotator's loss on A and any B, with its terms and the new batch statistics."""
    # The numbers choose each pass's dropout. They are those of MAG's step, so an ablation changes no draw.
    passes: dict[str, Any] = {"on_spliced": (0, batch.a, batch.a_labels)}
    if batch.b is not None:
        passes["on_authentic"] = (3, batch.b, batch.b_labels)
    terms, statistics = dict[str, Any](), []
    for name, (use, images, labels) in passes.items():
        raw, new_stats = mag.apply_annotator(mag.annotator, params["annotator"], images, fold_in(keys, use))
        terms[name] = mag.loss.annotation_loss(raw, labels)
        statistics.append(new_stats)
        if teach:
            divergence = short_runs.teacher_loss(raw, teach(images))
            terms["teacher"] = terms.get("teacher", 0) + divergence / len(passes)
    return mag.loss.total(terms), (terms, networks.mean_stats({"annotator": statistics}))


def _log_terms(config: ConfigDict, mag: Mag) -> None:
    """Lists the loss terms that are on, and says why the others are off."""
    weights = {name: config.loss[name] for name in (*_ANNOTATOR_TERMS, *_RETOUCHER_TERMS)}
    weights["on_spliced"] = mag.loss.on_spliced
    if not mag.retoucher:
        log.info("There is no retoucher, so loss.on_retouched and the retoucher's terms are off.")
        weights = {name: weights[name] for name in _ANNOTATOR_TERMS if name != "on_retouched"}
    if config.data.get("teacher"):
        weights["teacher"] = config.loss.teacher
    no_classes = "the data has no class maps" if config.data.max_classes else "data.max_classes is 0"
    critics = {name: 1 for name in ("annotation_critic", "image_critic") if getattr(mag, name)}
    log_loss_terms(
        {f"loss.{name}": weight for name, weight in weights.items()} | critics,
        off={} if mag.num_classes else {"loss.semantic": no_classes},
    )
    parts = [f"loss.{name} × {config.loss[name]:g}" for name in ("mask", "edge", "image", "each_class")]
    if not mag.num_classes:
        parts[-1] = f"no classes, as {no_classes}"
    log.info("Each supervised term is %s, with %s.", config.loss.supervised, ", ".join(parts))


# These functions check a config.


def check_networks(config: ConfigDict) -> None:
    """Refuses settings from which MAG's networks cannot be built, or which do not fit `data.size`."""
    check_critic_and_classes(config)
    for key in ("annotator.widths", "retoucher.widths"):
        if key == "retoucher.widths" or config.annotator.kind == "unet":
            require(config, key, len(config[key]) > 1 and min(config[key]) > 0, "two or more positive widths")
    require_choice(config, "annotator.norm", short_runs.NORMS)
    require_choice(config, "loss.supervised", short_runs.MAP_LOSSES)
    require_choice(config, "loss.hiding", short_runs.HIDING_LOSSES)
    mag = build_mag(config, 0)
    check_size(config.data.size, annotator=mag.annotator, retoucher=mag.retoucher)


def check_critic_and_classes(config: ConfigDict) -> None:
    """Checks the keys that MAG shares with the other translators."""
    require(config, "discriminator.width", config.discriminator.width > 0, "at least 1")
    require_choice(config, "discriminator.norm", short_runs.NORMS)
    require(config, "data.max_classes", config.data.max_classes < 256, "under 256")


def check_size(size: int, **by_section: nn.Module | None) -> None:
    """Refuses a `data.size` that the networks cannot take, and names the keys that would mend it."""
    multiples = {section: networks.multiple_of(each) for section, each in by_section.items() if each}
    multiple = math.lcm(*multiples.values())
    if size >= _MIN_SIZE and size % multiple == 0:
        return
    smallest = math.ceil(_MIN_SIZE / multiple) * multiple
    if size < _MIN_SIZE:
        raise UsageError(
            f"--config.data.size must be at least {_MIN_SIZE}, not {size}. Set it to {smallest}."
        )

    below = size - size % multiple
    advice = "Set it to " + " or ".join(str(each) for each in (below, below + multiple) if each >= smallest)
    too_deep = [section for section, own in multiples.items() if size % own]
    halvings = max(count for count in range(size.bit_length()) if size % 2**count == 0)
    # A U-Net with fewer layers would fit, but a teacher is trained already and its layers are fixed.
    if halvings >= 2 and all(isinstance(by_section[each], UNet) and each != "teacher" for each in too_deep):
        keys = " and ".join(f"--config.{section}.widths" for section in too_deep)
        advice += f", or give {keys} at most {halvings} entries, since each entry halves the size"
    raise UsageError(
        f"--config.data.size must be a multiple of {multiple} for these networks, not {size}. {advice}."
    )


def check_supervision(config: ConfigDict, *maps: str) -> None:
    """Refuses weights with which the annotator would learn none of these `maps` from A's labels."""
    for keys in ("on_spliced", "on_retouched"), maps:
        if not any(config.loss[key] for key in keys):
            flags = " or ".join(f"--config.loss.{key}" for key in keys)
            raise UsageError(f"The annotator would learn nothing from the labels. Set {flags} above 0.")


def validator(
    annotator: nn.Module, retoucher: nn.Module | None, examples: Examples, count: int
) -> Callable[[TrainState, Tree], loop.Validation]:
    """Returns a function that gives pixel AP and F1 on `count` held-out examples, and a grid of pictures.

    The grid's rows are the input, the retouched image if there is a retoucher, the prediction and the truth.
    """

    @jax.jit
    def predict(weights: Tree, frozen: Tree, pixels: jax.Array, mask: jax.Array) -> list[jax.Array]:
        images = from_uint8(pixels[None])
        raw = networks.apply(annotator, networks.variables_of(weights, "annotator", frozen), images)
        outputs = [short_runs.probability(raw[0, ..., 0])]
        if retoucher:
            retouched, _ = short_runs.retouch(retoucher, weights["retoucher"], images, mask[None])
            outputs.append(to_uint8(retouched[0]))
        return outputs

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        precisions, f1_scores = [], []
        columns: list[np.ndarray] = []
        for example in stream(examples, seed=0)[:count]:
            pixels, mask = example["spliced"], example["mask"]
            predicted, *retouched = jax.device_get(predict(state.weights, frozen, pixels, mask))
            if mask.any():
                ranking = Ranking.of(predicted, mask > 0)
                precisions.append(ranking.average_precision())
                f1_scores.append(ranking.f1())
            if len(columns) < GRID_COLUMNS:
                maps = [np.dstack([(255 * each).astype(np.uint8)] * 3) for each in (predicted, mask)]
                columns.append(np.vstack([pixels, *retouched, *maps]))
        figures = {}
        if precisions:
            figures = {
                "validation_ap": float(np.mean(precisions)),
                "validation_f1": float(np.mean(f1_scores)),
            }
        return figures, {"grid": np.hstack(columns)}

    return validate
