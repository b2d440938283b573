"""Trains an annotator alone, by plain supervised learning, as for MFCN and the shipped model.

Any registered annotator will do, also one with batch norm or a frozen backbone. MAG's task starts and applies
its annotator with the same two functions.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from forensics_core import networks
from forensics_core.layers import Tree, fold_in, pmean
from forensics_core.optimisers import Optimiser, TrainState
from magjax.losses import MagLoss, Terms
from magjax.short_runs import teacher_loss
from magjax.step import Batch


def init_annotator(
    annotator: nn.Module, key: jax.Array, frozen: Tree, size: int, num_classes: int, start: Tree = None
) -> dict[str, Tree]:
    """Returns the annotator's first weights, some of which `start` replaces. Checks its output's shape."""
    images = jnp.zeros((1, size, size, 3))
    raw, variables = networks.init(annotator, jax.random.fold_in(key, 2), frozen, images, start=start)
    networks.require_shape(annotator, raw, 1, size, size, 2 + num_classes)
    return networks.weights_of({"annotator": variables})


def apply_annotator(
    annotator: nn.Module,
    params: Tree,
    images: jax.Array,
    keys: jax.Array,
    *,
    batch_stats: dict[str, Tree],
    frozen: Tree,
    axis_name: str | None,
) -> tuple[Any, Tree]:
    """Returns the annotator's output in training, and its new batch statistics or None."""
    variables = networks.variables_of({"annotator": params, networks.STATS: batch_stats}, "annotator", frozen)
    return networks.apply_training(annotator, variables, keys, images, axis_name=axis_name)


def train_step(
    annotator: nn.Module,
    loss: MagLoss,
    optimiser: Optimiser,
    state: TrainState,
    frozen: Tree,
    batch: Batch,
    keys: jax.Array,
    axis_name: str | None,
    teacher: nn.Module | None = None,
) -> tuple[TrainState, Terms]:
    """Takes a step on the spliced images, and on the authentic ones if the batch has any.

    A `teacher` is an annotator to imitate, whose variables are `frozen["teacher"]`.
    """
    # The numbers choose each pass's dropout. They are those of MAG's step, so an ablation changes no draw.
    passes: dict[str, Any] = {"on_spliced": (0, batch.a, batch.a_labels)}
    if batch.b is not None:
        passes["on_authentic"] = (3, batch.b, batch.b_labels)

    def objective(params: dict[str, Tree]) -> tuple[jax.Array, Tree]:
        terms, statistics = dict[str, Any](), []
        for name, (use, images, labels) in passes.items():
            raw, new_stats = apply_annotator(
                annotator,
                params["annotator"],
                images,
                fold_in(keys, use),
                batch_stats=state.batch_stats,
                frozen=frozen,
                axis_name=axis_name,
            )
            terms[name] = loss.annotation_loss(raw, labels)
            statistics.append(new_stats)
            if teacher:
                wanted = networks.apply(teacher, frozen["teacher"], images)
                terms["teacher"] = terms.get("teacher", 0) + teacher_loss(raw, wanted) / len(passes)
        return loss.total(terms), (terms, networks.mean_stats({"annotator": statistics}))

    gradients, (terms, batch_stats) = pmean(jax.grad(objective, has_aux=True)(state.params), axis_name)
    return optimiser.update(state, gradients, batch_stats), terms
