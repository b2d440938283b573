"""Says how the video detector and Q-Net are written as ONNX. Each takes cropped faces, (N, S, S, 3)."""

from typing import Any

import jax
import jax.numpy as jnp

from forensics_core import networks
from forensics_core.backbones.dinov2 import pretrained_dinov2
from forensics_core.exchange.exporting import NETWORK, Graph, OnnxOps, for_onnx
from forensics_core.layers import Tree
from forensics_core.models import SavedModel
from qnetjax.quality_model import Scorer, Vgg16Backbone, dinov2_features
from qnetjax.video_model import VideoModel
from qnetjax.video_networks import takes_clips

_TRACKS = "tracks.onnx"


def convert(saved: SavedModel) -> tuple[dict[str, Any], dict[str, Graph]]:
    """Returns the description's fields and the graphs."""
    return _video(saved) if saved.config["task"] == "video" else _quality(saved)


def _video(saved: SavedModel) -> tuple[dict[str, Any], dict[str, Graph]]:
    detector, data = VideoModel(saved), saved.config["data"]
    encoder, aggregator, window = detector.modules["encoder"], detector.modules["aggregator"], detector.window
    encode, encoder_variables = networks.for_inference(for_onnx(encoder), detector.variables["encoder"])
    aggregator, own = for_onnx(aggregator), detector.variables["aggregator"]
    methods: Any = type(aggregator)

    def decide(variables: Tree, y: jax.Array) -> dict[str, jax.Array]:
        found = networks.apply(aggregator, variables, y, jnp.ones(y.shape[0], bool), method=methods.decide)
        return dict(zip(("video", "tracks", "attention"), found, strict=True))

    def pool(variables: Tree, faces: jax.Array) -> dict[str, jax.Array]:
        """Takes up to `window` faces of one track. Fewer are looped and masked, as in `VideoModel.pool`."""
        looped, seen = jnp.arange(window) % faces.shape[0], jnp.arange(window) < faces.shape[0]
        if takes_clips(encoder):
            x = encode(variables[0], faces[looped][None]).repeat(window, axis=0)
        else:
            x = jax.vmap(lambda face: encode(variables[0], face[None])[0])(faces)[looped]
        y = networks.apply(aggregator, variables[1], x[None], seen[None], method=methods.pool)
        return {"logit": decide(variables[1], y)["tracks"], "track": y}

    (count,) = jax.export.symbolic_shape("n")
    face, variables = (data["size"], data["size"], 3), (encoder_variables, own)
    y = jax.eval_shape(pool, variables, jnp.zeros((1, *face)))["track"].shape[1:]
    fields = {
        "size": data["size"],
        "margin": data["margin"],
        "rate": detector.rate,
        "frames": window,
        "score": {"output": "logit", "values": "logits"},
        "tracks": _TRACKS,
        "over_windows": detector.over_windows,
        "crowd_discount": saved.config["crowd_discount"],
        "skim": detector.skims,
    }
    return fields, {
        NETWORK: Graph(pool, variables, "faces", (count, *face), (min(2, window), *face)),
        _TRACKS: Graph(decide, own, "track", (count, *y), (3, *y)),
    }


def _quality(saved: SavedModel) -> tuple[dict[str, Any], dict[str, Graph]]:
    network, data, backbone = Scorer(saved).network, saved.config["data"], None
    if isinstance(network.backbone, Vgg16Backbone):
        network = network.clone(backbone=Vgg16Backbone(OnnxOps()))
    else:
        backbone = pretrained_dinov2()

    def score(variables: Tree, face: jax.Array) -> dict[str, jax.Array]:
        x = 127.5 * (face[None] + 1)  # Q-Net takes levels from 0 to 255.
        x = dinov2_features(OnnxOps(), saved.config["qnet"]["blocks"], variables[0], x) if backbone else x
        found: Any = network.apply({"params": variables[1]}, x)
        return {"quality": found.quality[0], "features": found.q[0]}

    fields = {
        "size": data["size"],
        "detail": data["detail"] or None,
        "score": {"output": "quality", "values": "probabilities"},
        "features": "features",
        "threshold": saved.config["threshold"],
    }
    face, variables = (data["size"], data["size"], 3), jax.device_put((backbone, saved.weights["qnet"]))
    shape = (*jax.export.symbolic_shape("n"), *face)
    return fields, {NETWORK: Graph(jax.vmap(score, (None, 0)), variables, "faces", shape, (2, *face))}
