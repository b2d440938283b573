"""Says how a splice model is written as ONNX: one network from a view of a photo to its logits."""

from typing import Any

import jax
import jax.numpy as jnp

from forensics_base.errors import UsageError
from forensics_core import networks
from forensics_core.exchange.exporting import NETWORK, Graph, for_onnx
from forensics_core.layers import Tree
from forensics_core.models import SavedModel
from magjax.detectors import DETECTORS, TrainedDetector


def require_convertible(saved: SavedModel) -> None:
    """Raises `UsageError` unless the model is one network from a picture to its map."""
    if DETECTORS.get(task := saved.config["task"]) is not TrainedDetector:
        raise UsageError(f"A model of the task {task} cannot be written as ONNX. Leave out --format.")


def convert(saved: SavedModel) -> tuple[dict[str, Any], dict[str, Graph]]:
    """Returns the description's fields and the graph. Any mirroring goes into the graph."""
    detector = TrainedDetector(saved)
    views = detector.views
    apply, variables = networks.for_inference(for_onnx(detector.module), detector.variables)

    def logits(variables: Tree, view: jax.Array) -> dict[str, jax.Array]:
        batch = jnp.stack([view, jnp.flip(view, 1)]) if views.mirror else view[None]
        found = 2 * apply(variables, batch)[..., 0]
        return {"logits": (found[0] + jnp.flip(found[1], 1)) / 2 if views.mirror else found[0]}

    side, multiple = views.rounded(min(views.sides)), views.multiple
    if views.keep_shape or len(set(views.sides)) > 1:
        least = [f"{size} >= {side // multiple}" for size in "hw"]
        shape = jax.export.symbolic_shape(f"n, {multiple}*h, {multiple}*w, 3", constraints=least)
        trial, sides = (1, side, side + multiple, 3), sorted(views.sides)
    else:
        shape = jax.export.symbolic_shape(f"n, {side}, {side}, 3")
        trial, sides = (1, side, side, 3), [side]
    fields = {
        "task": "splices",
        "sides": sides,
        "multiple": multiple,
        "keep_shape": views.keep_shape,
        "smoothing": views.smoothing,
        "map": {"output": "logits", "values": "logits"},
    }
    return fields, {NETWORK: Graph(jax.vmap(logits, (None, 0)), variables, "views", shape, trial)}
