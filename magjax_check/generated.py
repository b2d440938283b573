"""The check for generated pictures: Community Forensics (Park and Owens 2025), timm's ViT with one output."""

import functools
import itertools
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.backbones import read_weights
from forensics_core.backbones.dinov2 import Dinov2
from forensics_core.batching import Network
from forensics_core.calibration import shifted
from forensics_core.checking import Check, Finding
from forensics_core.command import Job, Result
from forensics_core.fast_cpu import ops_for_device
from forensics_core.layers import Tree, from_uint8
from forensics_core.reports.media import NO_PHOTO, DecodedPhoto, Media
from forensics_core.reports.out_folder import digest

FILE = "model.safetensors"
_NOTES = "The pixels look AI-generated.", "The pixels do not look AI-generated."
_NO_FLAG = "A higher score is more like an AI-generated picture. For flags, add --calibrate=HONEST_DIR."
_RESIZED = {224: 256, 384: 440}  # For each size of crop, the short side is first resized to this.


class GeneratedCheck(Check):
    """Scores how generated a photo looks, if `model` names a folder or a repository on the hub."""

    name = "generated"
    shared: Mapping[str, Any] = {}  # `magjax-check --calibrate` puts its calibration here.

    def __init__(self, model: PathLike | None) -> None:
        self._model = name = os.fspath(model or "")
        self.has_threshold = bool(name)
        if name and Path(name, FILE).is_file():
            self.fingerprint = digest(Path(name, FILE))
        elif name and (os.path.exists(name) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)):
            raise UsageError(f"--generated_model={name} is no folder with a {FILE}, and no name on the hub.")

    def load(self) -> None:
        self._score = _load(self._model) if self._model else None

    def __call__(self, media: Media, job: Job) -> Finding:
        assert isinstance(media, DecodedPhoto)
        if not self._score:
            return Finding("The pixels were not checked for being AI-generated.")
        if not media.windows:
            return Finding(NO_PHOTO)
        photos = [media.pixels[window] for window in media.windows] if media.is_page else [media.pixels]
        score = max(map(self._score, photos))
        if not self.shared:
            return Finding(_NO_FLAG, score=round(score, 4))
        return Finding.from_score(shifted(score, self.shared["shift"]), *_NOTES)

    def about(self) -> Result:
        threshold = {"flags": bool(self.shared), "calibration": dict(self.shared)}
        return {"model": self._model, "fingerprint": self.fingerprint} | threshold


def _load(model: str) -> Callable[[np.ndarray], float]:
    """Returns a function that scores upright uint8 (H, W, 3). Raises `UsageError`."""
    if os.path.isdir(model):
        path, arrays = read_weights("OwensLab/commfor-model-384", str(Path(model, FILE)))
    else:
        path, arrays = read_weights(model)
    try:
        weights, head = _convert(arrays)
        patch = math.isqrt(len(weights["patches"]["kernel"]) // 3)
        side = patch * len(weights["positions"])
        if side not in _RESIZED or head["kernel"].shape[1] != 1:
            raise ValueError
    except (KeyError, ValueError, TypeError) as error:
        raise UsageError(f"{path} does not hold the weights of Community Forensics.") from error
    network = Network(jax.jit(functools.partial(_probabilities, patch)), (weights, head), on_cpu=[1], batch=4)
    return lambda pixels: float(network(preprocess(pixels, side)[None])[0])


def _probabilities(patch: int, variables: Tree, pixels: jax.Array) -> jax.Array:
    weights, head = variables
    network = Dinov2((len(weights["blocks"]["gain1"]),), patch=patch, ops=ops_for_device())
    tokens: Tree = network.apply({"backbone": {"weights": weights}}, from_uint8(pixels))
    return jax.nn.sigmoid(tokens[0][:, 0] @ head["kernel"] + head["bias"])[:, 0]


def preprocess(pixels: np.ndarray, side: int) -> np.ndarray:
    """Does torchvision's `Resize` and `CenterCrop`, as the model's authors do. Only the crop is computed."""
    size = np.array(pixels.shape[1::-1])
    resized = _RESIZED[side] * size // size.min()
    corner = np.round((resized - side) / 2)
    left, top, right, bottom = (np.array([corner, corner + side]) * size / resized).ravel()
    crop = Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR, (left, top, right, bottom))
    return np.asarray(crop)


def _convert(arrays: Mapping[str, np.ndarray]) -> tuple[Tree, Tree]:
    """Returns a `Dinov2`'s weights and the head, from timm's layout."""

    def dense(name: str) -> Tree:
        kernel = np.moveaxis(arrays[f"vit.{name}.weight"], 1, -1)
        return {"kernel": kernel.reshape(len(kernel), -1).T, "bias": arrays[f"vit.{name}.bias"]}

    def norm(name: str) -> Tree:
        return {"scale": arrays[f"vit.{name}.weight"], "bias": arrays[f"vit.{name}.bias"]}

    positions = arrays["vit.pos_embed"][0]
    side, ones = math.isqrt(len(positions) - 1), np.ones_like(positions[0])
    layers = {"qkv": "attn.qkv", "mix": "attn.proj", "expand": "mlp.fc1", "shrink": "mlp.fc2"}
    blocks = [
        {ours: dense(f"blocks.{index}.{theirs}") for ours, theirs in layers.items()}
        | {name: norm(f"blocks.{index}.{name}") for name in ("norm1", "norm2")}
        | {"gain1": ones, "gain2": ones}
        for index in itertools.takewhile(lambda i: f"vit.blocks.{i}.norm1.bias" in arrays, itertools.count())
    ]
    weights = {
        "patches": dense("patch_embed.proj"),
        "positions": positions[1:].reshape(side, side, -1),
        "class_token": arrays["vit.cls_token"][0, 0] + positions[0],
        "norm": norm("norm"),
        "blocks": jax.tree.map(lambda *parts: np.stack(parts), *blocks),
    }
    return weights, dense("head")
