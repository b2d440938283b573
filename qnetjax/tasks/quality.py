"""Trains Q-Net."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core.config import require, require_choice
from forensics_core.nn import Tree
from forensics_core.nn.backbones.dinov2 import PATCH
from forensics_core.nn.backbones.vgg16_weights import pretrained_vgg16
from forensics_core.training import loop
from forensics_core.training.optimisers import build_optimiser
from forensics_core.training.state import TrainState
from input_pipeline.faces.generated import FaceSet
from qnetjax.quality.data import PATHS, ExampleMaker, open_faces, plain_inputs, real_faces
from qnetjax.quality.encoding import Encoder, build_encoder
from qnetjax.quality.metrics import by_generator, mean_figures
from qnetjax.quality.network import BACKBONES, QNet, build_qnet
from qnetjax.quality.scorer import predict
from qnetjax.quality.step import Recipe, train_step
from qnetjax.tasks import TASKS

_SHOWN = 12


@TASKS.task("quality", command="score", paths=PATHS, free=("data.vgg16", "threshold"))
def build_task(config: ConfigDict, encode: Encoder | None = None) -> loop.Task:
    """`encode` replaces the config's encoder, so that several runs can share its work."""
    _check(config)
    training, validation = open_faces(config.data)
    frozen_backbone, pretrained = config.qnet.backbone == "dinov2", _pretrained(config)
    encode = encode or build_encoder(config.qnet)
    maker = ExampleMaker(training, config.data, real_faces(config.data.real))
    network = build_qnet(config.qnet, len(training.generators))
    examples = maker.encoded(encode) if frozen_backbone else maker.fresh()
    steps = loop.total_steps(config, examples)
    optimiser = build_optimiser(config, steps)
    recipe = Recipe(
        network,
        optimiser,
        steps,
        config.loss.domain,
        config.loss.reversal,
        config.micro_batch_size,
        config.loss.ranking,
    )
    inputs = examples.draw(0, 0, 0)["inputs"][None]

    def init(key: jax.Array, frozen: Tree) -> TrainState:
        return optimiser.init({"qnet": network.init(key, inputs)["params"] | pretrained})

    return loop.Task(
        init=init,
        step=functools.partial(train_step, recipe),
        examples=examples,
        validate=_validator(network, encode, validation, config.data),
        facts={"generators": training.generators},
    )


def _pretrained(config: ConfigDict) -> Tree:
    if config.qnet.backbone != "vgg16" or not config.qnet.imagenet:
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
    """The grid has faces from the lowest score to the highest."""
    chosen = np.random.default_rng(0).permutation(len(faces.samples))[: data.validation_examples]
    samples = [faces.samples[index] for index in chosen]
    pixels = plain_inputs(faces, samples, data)
    inputs = functools.cache(lambda: encode(pixels))

    def validate(state: TrainState, frozen: Tree) -> loop.Validation:
        scores = predict(network, state.weights["qnet"], inputs()).quality
        figures = mean_figures(by_generator(scores, samples))
        figures["error"] = float(np.abs(scores - [sample.label for sample in samples]).mean())
        shown = scores.argsort()[np.linspace(0, len(scores) - 1, _SHOWN).astype(int)]
        known = {f"validation_{key}": value for key, value in figures.items() if value is not None}
        return known, {"grid": np.hstack(list(pixels[shown]))}

    return validate


def _check(config: ConfigDict) -> None:
    for key in ("qnet.head_width", "data.views"):
        require(config, key, config[key] > 0, "at least 1")
    for key in ("threshold", "data.varied_share", "data.damaged_share"):
        require(config, key, config[key] <= 1, "from 0 to 1")
    pairs = config.micro_batch_size > 1 or not config.loss.ranking
    require(config, "micro_batch_size", pairs, "2 or more with loss.ranking, which compares within one")
    require_choice(config, "qnet.backbone", BACKBONES)
    require(config, "data.size", config.data.size >= 32, "at least 32")
    fits = config.qnet.backbone == "vgg16" or config.data.size % PATCH == 0
    require(config, "data.size", fits, f"a multiple of {PATCH} for DINOv2")
