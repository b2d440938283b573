"""The same steps in PyTorch: channels last, fused optimisers, and no pass or gradient that JAX's step lacks.

torch.compile is applied to each network, since it cannot take a step with several backward passes whole.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.step import torch_networks
from benchmarks.step.torch_networks import Weights

Losses = dict[str, Tensor]
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def build(name: str, start: dict[str, Any], dtype: str, compiled: bool) -> Callable[[], Losses]:
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if _DEVICE == "cuda" else "highest")  # as JAX's defaults
    if compiled:
        from torch._functorch import config

        config.donated_buffer = False  # or a graph could not be used for a second backward pass
    functions = torch_networks.unet, torch_networks.patchgan, torch_networks.qnet
    networks = {f.__name__: torch.compile(f, dynamic=False) if compiled else f for f in functions}
    weights, settings = _imported(start.pop("params")), start["config"]["optimiser"]
    batch = {key: torch.tensor(x, device=_DEVICE) for key, x in start["batch"].items() if key != "index"}
    optimiser: torch.optim.Optimizer
    if name == "mag":
        betas = settings["beta1"], settings["beta2"]
        optimiser = torch.optim.Adam(_leaves(weights), settings["learning_rate"], betas, fused=True)
    else:
        optimiser = torch.optim.SGD(
            _leaves(weights), settings["learning_rate"], settings["momentum"], fused=True
        )
    done = 0

    def step() -> Losses:
        nonlocal done
        optimiser.zero_grad()
        with torch.autocast(_DEVICE, torch.bfloat16, enabled=dtype == "bfloat16"):
            if name == "mag":
                terms, objectives = _mag(networks, weights, batch, start["config"]["loss"])
            else:
                terms, objectives = _qnet(networks, weights, batch, done / start["steps"])
        for network, objective in objectives.items():
            objective.backward(inputs=_leaves(weights[network]), retain_graph=network != list(objectives)[-1])
        optimiser.step()
        done += 1
        return {f"loss_{key}": value.detach() for key, value in terms.items()}

    return step


def _imported(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _imported(value) for key, value in tree.items()}
    values = torch.tensor(np.asarray(tree), device=_DEVICE)
    if values.ndim == 4:
        values = values.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return values.requires_grad_()


def _leaves(tree: Any) -> list[Tensor]:
    return [leaf for value in tree.values() for leaf in _leaves(value)] if isinstance(tree, dict) else [tree]


@functools.cache
def _constant(values: tuple[float, ...]) -> Tensor:
    """Copies values to the device once, since every copy to a GPU waits for it."""
    return torch.tensor(values, device=_DEVICE)


def _pictures(pixels: Tensor) -> Tensor:
    return (pixels.float() / 127.5 - 1).permute(0, 3, 1, 2)


def _qnet(networks: Any, weights: Weights, batch: Losses, progress: float) -> tuple[Losses, Losses]:
    mean, spread = _constant((0.485, 0.456, 0.406)), _constant((0.229, 0.224, 0.225))
    x = ((batch["inputs"].float() / 255 - mean) / spread).permute(0, 3, 1, 2)
    alpha = torch.full((), 2 / (1 + math.exp(-10 * progress)) - 1, device=_DEVICE)
    quality, logits = networks["qnet"](weights["qnet"], x, alpha)
    terms = {
        "score": F.l1_loss(quality, batch["label"]),
        "domain": F.cross_entropy(logits, batch["domain"].long()),
    }
    return terms, {"qnet": terms["score"] + terms["domain"]}


def _mag(networks: Any, weights: Weights, batch: Losses, loss: dict[str, Any]) -> tuple[Losses, Losses]:
    """Returns the loss terms, and each network's weighted sum of them."""
    count = len(weights["annotator"]["up8"]["bias"]) - 2
    shares = _constant((loss["mask"], loss["edge"], *[loss["each_class"]] * count))

    def truth_of(mask: Tensor, edge: Tensor, classes: Tensor) -> Tensor:
        planes = (
            torch.stack([mask, edge], -1),
            classes[..., None] == torch.arange(1, count + 1, device=_DEVICE),
        )
        return (2 * torch.cat(planes, -1).float() - 1).permute(0, 3, 1, 2)

    def supervised(maps: Tensor, truth: Tensor) -> Tensor:
        errors, positive = (maps - truth).abs(), truth > 0
        means = (
            (errors * side).sum((2, 3)) / side.sum((2, 3)).clamp(min=1) for side in (positive, ~positive)
        )
        return ((next(means) + next(means)) * shares).sum(1).mean()

    def contest(critic: str, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        of_real, of_fake = (networks["patchgan"](weights[critic], x) for x in (real, fake))
        return (F.softplus(-of_real).mean() + F.softplus(of_fake).mean()) / 2, F.softplus(-of_fake).mean()

    a, b, empty = _pictures(batch["spliced"]), _pictures(batch["authentic"]), torch.zeros_like(batch["mask"])
    truth = truth_of(batch["mask"], batch["edge"], batch["classes"])
    blank = truth_of(empty, empty, batch["authentic_classes"])
    painted = networks["unet"](weights["retoucher"], a).tanh()
    alpha = (painted[:, 3:] + 1) / 2
    retouched = (alpha * painted[:, :3] + (1 - alpha) * a).contiguous(memory_format=torch.channels_last)
    on_a, on_retouched, on_b = (networks["unet"](weights["annotator"], x).tanh() for x in (a, retouched, b))
    terms = {
        "on_spliced": supervised(on_a, truth),
        "on_retouched": supervised(on_retouched, truth),
        "on_authentic": supervised(on_b, blank),
        "reconstruction": (retouched - a).abs().mean(),
        "fool_annotator": (on_retouched[:, :2] + 1).mean(),
        "semantic": (on_retouched[:, 2:] - truth[:, 2:]).abs().mean(),
    }
    terms["image_critic"], terms["fool_image_critic"] = contest("image_critic", b, retouched)
    cases = (retouched.detach(), truth, on_retouched), (b, blank, on_b)
    found = [contest("annotation_critic", torch.cat([x, y], 1), torch.cat([x, z], 1)) for x, y, z in cases]
    terms["annotation_critic"], terms["fool_annotation_critic"] = (
        (x + y) / 2 for x, y in zip(*found, strict=True)
    )
    trains = {
        "annotator": ("on_spliced", "on_retouched", "on_authentic", "fool_annotation_critic"),
        "retoucher": ("reconstruction", "fool_annotator", "semantic", "fool_image_critic"),
    }
    objectives = {
        net: torch.stack([loss[key] * terms[key] for key in keys]).sum() for net, keys in trains.items()
    }
    return terms, objectives | {critic: terms[critic] for critic in ("image_critic", "annotation_critic")}
