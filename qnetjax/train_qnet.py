"""The task `quality`, which trains Q-Net: its step, its validation, and the checks of its config."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core import loop
from forensics_core.backbones.dinov2 import PATCH
from forensics_core.backbones.vgg16 import pretrained_vgg16
from forensics_core.config import require, require_choice
from forensics_core.layers import Tree, pmean
from forensics_core.logbook import log_loss_terms
from forensics_core.optimisers import (
    Arrays,
    Losses,
    Optimiser,
    TrainState,
    accumulate_gradients,
    build_optimiser,
)
from input_pipeline.faces.generated import FaceSet
from qnetjax.qnet import QNet, alpha_schedule, qnet_loss
from qnetjax.quality_data import PATHS, ExampleMaker, faceless_photos, open_faces, plain_inputs, real_faces
from qnetjax.quality_metrics import mean_agreement
from qnetjax.quality_model import BACKBONES, Encoder, build_encoder, build_qnet, predictor, read_model
from qnetjax.tasks import TASKS

_GRID_FACES = 12


@TASKS.task("quality", command="score", paths=PATHS, free=("data.vgg16", "threshold"), read=read_model)
def build_task(config: ConfigDict) -> loop.Task:
    """Builds what the loop needs."""
    _check(config)
    training, validation = open_faces(config.data)
    pretrained = _pretrained(config)
    encode = build_encoder(config.qnet)
    real, faceless = real_faces(config.data.real), faceless_photos(config.data.faceless)
    maker = ExampleMaker(training, config.data, real, faceless)
    examples = maker.encoded(encode) if config.qnet.backbone == "dinov2" else maker.fresh()
    domains = len(training.generators)
    network = build_qnet(config.qnet, domains, config.compute_dtype)
    steps = loop.total_steps(config, examples)
    optimiser = build_optimiser(config, steps)
    inputs = examples.draw(0, 0, 0)["inputs"][None]
    _log_terms(config)
    return loop.Task(
        init=lambda key, frozen: optimiser.init({"qnet": network.init(key, inputs)["params"] | pretrained}),
        step=functools.partial(train_step, network, optimiser, config, steps),
        examples=examples,
        # Validation is in float32, as the trained model will be used.
        validate=_validator(build_qnet(config.qnet, domains), encode, validation, config.data),
        facts={"generators": training.generators},
        tied_to_facts=("qnet", "domain"),
    )


def train_step(
    network: QNet,
    optimiser: Optimiser,
    config: ConfigDict,
    total_steps: int,
    state: TrainState,
    frozen: Tree,
    batch: Arrays,
    axis_name: str | None,
) -> tuple[TrainState, Losses]:
    """Takes one step on a batch of `inputs`, `label`, `domain` and `run`. Only one run's faces are ranked."""
    alpha = config.loss.reversal * alpha_schedule(state.step / total_steps)

    def objective(params: dict[str, Tree], part: Arrays) -> tuple[jax.Array, Losses]:
        prediction: Tree = network.apply({"params": params["qnet"]}, part["inputs"], alpha)
        loss, terms = qnet_loss(prediction, part["label"], part["domain"], config.loss.domain)
        if config.loss.ranking:
            terms["ranking"] = ranking_loss(prediction.quality, part["label"], part["run"])
            loss += config.loss.ranking * terms["ranking"]
        return loss, {f"loss_{name}": value for name, value in terms.items()}

    on_this_device = accumulate_gradients(objective, state.params, batch, config.micro_batch_size)
    gradients, losses = pmean(on_this_device, axis_name)
    return optimiser.update(state, gradients), losses | {"alpha": alpha}


def ranking_loss(quality: jax.Array, labels: jax.Array, runs: jax.Array) -> jax.Array:
    """Our addition: a logistic loss on the order of each pair of one run, weighted by its labels' gap."""
    weights = jnp.maximum(labels[:, None] - labels, 0) * (runs[:, None] == runs)
    return (weights * jax.nn.softplus(-10 * (quality[:, None] - quality))).sum() / (weights.sum() + 1e-6)


def _log_terms(config: ConfigDict) -> None:
    off = {}
    if config.data.damaged_share == 1:
        off["loss.domain"] = "data.damaged_share is 1, and a damaged face has no domain"
    if off or not config.loss.domain:
        off["loss.reversal"] = "it reverses the gradient of loss.domain, which is off"
    on_a_device = config.batch_size // jax.device_count()
    if all(on_a_device % size for size in range(2, config.micro_batch_size + 1)):
        off["loss.ranking"] = f"a device's {on_a_device} faces go one to a micro-batch, and so make no pair"
    log_loss_terms({"score": 1} | {f"loss.{name}": weight for name, weight in config.loss.items()}, off)


def _pretrained(config: ConfigDict) -> Tree:
    """Returns the parameters that do not start at random."""
    if config.qnet.backbone != "vgg16" or not config.qnet.imagenet or config.data.start:
        return {}
    try:
        return {"vgg16": pretrained_vgg16(config.data.vgg16)}
    except UsageError as error:
        raise UsageError(
            f"{error} --config.data.vgg16=FILE names the file, and --config.qnet.imagenet=false starts from "
            "random weights, which is not the recipe."
        ) from error


def _validator(
    network: QNet, encode: Encoder, faces: FaceSet, data: ConfigDict
) -> Callable[[TrainState, Tree], loop.Validation]:
    """Returns the validation, whose picture shows faces from the lowest score to the highest."""
    chosen = np.random.default_rng(0).permutation(len(faces.samples))[: data.validation_examples]
    samples = [faces.samples[index] for index in chosen]
    pixels = plain_inputs(faces, samples, data)
    inputs = functools.cache(lambda: encode(pixels))

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        scores = np.asarray(predictor(network, state.weights["qnet"])(inputs()).quality)
        figures = mean_agreement(scores, samples)
        figures["error"] = float(np.abs(scores - [sample.label for sample in samples]).mean())
        shown = scores.argsort()[np.linspace(0, len(scores) - 1, _GRID_FACES).astype(int)]
        known = {f"validation_{key}": value for key, value in figures.items() if value is not None}
        return known, {"grid": np.hstack(list(pixels[shown]))}

    return validate


def _check(config: ConfigDict) -> None:
    for key in ("qnet.head_width", "data.views"):
        require(config, key, config[key] > 0, "at least 1")
    for key in ("threshold", "data.varied_share", "data.damaged_share"):
        require(config, key, config[key] <= 1, "from 0 to 1")
    require(config, "data.flawed_share", config.data.flawed_share <= 0.5, "from 0 to 0.5")
    pairs = config.micro_batch_size > 1 or not config.loss.ranking
    require(config, "micro_batch_size", pairs, "2 or more with loss.ranking, which compares within one")
    require_choice(config, "qnet.backbone", BACKBONES)
    require(config, "qnet.blocks", config.qnet.blocks in (3, 6, 9, 12), "3, 6, 9 or 12")
    require(config, "data.size", config.data.size >= 32, "at least 32")
    fits = config.qnet.backbone == "vgg16" or config.data.size % PATCH == 0
    require(config, "data.size", fits, f"a multiple of {PATCH} for DINOv2")
