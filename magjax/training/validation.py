"""Figures and a picture grid from a fixed set of held-out examples."""

import functools
from collections.abc import Callable

import jax
import numpy as np

from forensics_core.nn import Tree, networks
from forensics_core.nn.layers import from_bytes, to_bytes
from forensics_core.reports.ranking import Ranking
from forensics_core.training.loop import Validation
from forensics_core.training.state import TrainState
from input_pipeline.batches import Examples, stream
from magjax.networks.retoucher import retouch
from magjax.training.losses import probability
from magjax.training.step import Mag

_SHOWN = 6


def validator(mag: Mag, examples: Examples, count: int) -> Callable[[TrainState, Tree], Validation]:
    """The grid's rows: input, retouched (if there is a retoucher), predicted, true."""

    @jax.jit
    def look(weights: dict[str, Tree], frozen: Tree, pixels: jax.Array, mask: jax.Array) -> list[jax.Array]:
        images = from_bytes(pixels[None])
        raw = networks.apply(mag.annotator, networks.variables_of(weights, "annotator", frozen), images)
        if not mag.retoucher:
            return [probability(raw[0, ..., 0])]
        retouched, _ = retouch(mag.retoucher, weights["retoucher"], images, mask=mask[None])
        return [probability(raw[0, ..., 0]), to_bytes(retouched[0])]

    def validate(state: TrainState, frozen: Tree) -> Validation:
        predict = functools.partial(look, state.weights, frozen)
        figures = []
        columns: list[np.ndarray] = []
        for example in stream(examples, seed=0)[:count]:
            predicted, *retouched = jax.device_get(predict(example["spliced"], example["mask"]))
            if example["mask"].any():
                ranking = Ranking.of(predicted, example["mask"] > 0)
                figures.append((ranking.average_precision(), ranking.f1()))
            if len(columns) < _SHOWN:
                maps = [np.dstack([(255 * m).astype(np.uint8)] * 3) for m in (predicted, example["mask"])]
                columns.append(np.vstack([example["spliced"], *retouched, *maps]))
        means = np.mean(figures, axis=0).tolist() if figures else []
        return dict(zip(("validation_ap", "validation_f1"), means, strict=False)), {
            "grid": np.hstack(columns)
        }

    return validate
