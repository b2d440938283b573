"""Builds and applies the networks that a config chooses: plain Flax modules, ours or a user's.

A module's fields are filled from the keys of its config section. Its call may take `train`, a bool, and
`keys`, a random key for each example when training and otherwise None. It may also have:

- the field `ops` with the default `layers.Ops()`, which gets the device's fastest operations;
- the field `axis_name`, which gets the mapped axes, and which it must hand to each of its batch norms;
- `multiple`, by which an input's height and width must be divisible;
- `frozen_variables()`, the Flax collections that it reads and that are neither trained nor saved;
- `starting_variables()`, those of its `params` and `batch_stats` that do not start at random, by submodule;
- `for_inference(variables)`, a faster module with its variables.

A model's `weights` hold each network's parameters under its name, and any statistics under `batch_stats`.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from forensics_base.errors import UsageError
from forensics_base.registry import Registry
from forensics_core.fast_cpu import ops_for_device
from forensics_core.layers import Ops, Tree

STATS = "batch_stats"
Modules = Registry[type[nn.Module]]


def module_class(thing: Any) -> type[nn.Module]:
    """Checks what a user registers as a network."""
    if not (isinstance(thing, type) and issubclass(thing, nn.Module)):
        raise UsageError(f"A network must be a subclass of flax.linen.Module, and {thing!r} is not.")
    return thing


def build(
    kind: type[nn.Module], settings: Mapping[str, Any], compute_dtype: str = "float32", **given: Any
) -> nn.Module:
    """Makes a module. Each field takes the value of the same name in `given`, or else in `settings`."""
    fields = {field.name for field in dataclasses.fields(kind)} - {"name", "parent"}
    values = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in {**settings, **given}.items()
        if key in fields
    }
    if isinstance(getattr(kind, "ops", None), Ops):
        values["ops"] = ops_for_device(compute_dtype)
    try:
        return kind(**values)
    except TypeError as error:
        advice = "Give the field a default, or a key in the network's config section."
        raise UsageError(f"{error}. {advice}") from error


def multiple_of(module: nn.Module) -> int:
    """Returns the number by which an input's height and width must be divisible."""
    return getattr(module, "multiple", 1)


def frozen_variables(module: nn.Module) -> Tree:
    """Returns the collections that a module reads and that are neither trained nor saved."""
    return getattr(module, "frozen_variables", dict)()


def starting_variables(module: nn.Module) -> Tree:
    """Returns a module's pretrained variables, by collection and submodule."""
    return getattr(module, "starting_variables", dict)()


def fastest_form(module: nn.Module, variables: Tree) -> tuple[nn.Module, Tree]:
    """Returns the module and the variables to use where nothing is trained."""
    return module.for_inference(variables) if hasattr(module, "for_inference") else (module, variables)


def for_inference(module: nn.Module, variables: Tree) -> tuple[Callable[..., Any], Tree]:
    """Returns `apply` for the module's `fastest_form`, and the variables to call it with."""
    module, variables = fastest_form(module, variables)
    return lambda *arguments: apply(module, *arguments), variables


def variables_of(weights: Tree, name: str, frozen: Tree = None) -> Tree:
    """Picks one network's Flax variables from a model's weights."""
    stats = {STATS: weights[STATS][name]} if name in weights.get(STATS, {}) else {}
    return {"params": weights.get(name, {}), **stats, **(frozen or {})}


def weights_of(variables: Mapping[str, Tree]) -> Tree:
    """Joins the Flax variables of several networks into a model's weights."""
    weights = {name: each.get("params", {}) for name, each in variables.items()}
    stats = {name: each[STATS] for name, each in variables.items() if STATS in each}
    return weights | {STATS: stats} if stats else weights


def init(
    module: nn.Module, key: jax.Array, frozen: Tree, *inputs: Any, start: Tree = None, method: Any = None
) -> tuple[Any, Tree]:
    """Returns a module's outputs and its new variables, some of which `start` replaces."""
    options = options_for(method or module.__call__, None)
    outputs, made = module.apply(
        frozen, *inputs, rngs={"params": key}, mutable=["params", STATS], method=method, **options
    )
    return outputs, {name: values | (start or {}).get(name, {}) for name, values in made.items()}


def apply(module: nn.Module, variables: Tree, *inputs: Any, method: Any = None) -> Any:
    """Applies a module without dropout, and with its running statistics."""
    return module.apply(variables, *inputs, method=method, **options_for(method or module.__call__, None))


def apply_training(
    module: nn.Module,
    variables: Tree,
    keys: jax.Array,
    *inputs: Any,
    axis_name: str | tuple[str, ...] | None,
    method: Any = None,
) -> tuple[Any, Tree]:
    """Returns a module's outputs in training, and its new batch statistics or None.

    Batch norm spans the mapped axes in `axis_name`, so that the number of devices changes no result. A user's
    module need not know of devices: if it has no such field, its batch norms are given the axes as they run.
    """

    def give_axes(call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
        if isinstance(context.module, nn.BatchNorm):
            object.__setattr__(context.module, "axis_name", axis_name)
        return call(*arguments, **options)

    knows_axes = hasattr(module, "axis_name")
    if knows_axes:
        module = module.clone(axis_name=axis_name)
    options = options_for(method or module.__call__, keys)
    needs_axes = axis_name and STATS in variables and not knows_axes
    with nn.intercept_methods(give_axes) if needs_axes else nullcontext():
        outputs, changed = module.apply(
            variables, *inputs, rngs={"dropout": keys[0]}, mutable=STATS, method=method, **options
        )
    return outputs, changed.get(STATS)


def options_for(method: Callable[..., Any], keys: jax.Array | None) -> dict[str, Any]:
    """Returns those of the arguments `keys` and `train` that a module's method takes."""
    taken = inspect.signature(method).parameters
    return {name: value for name, value in (("keys", keys), ("train", keys is not None)) if name in taken}


def mean_stats(passes: Mapping[str, Iterable[Tree]]) -> dict[str, Tree]:
    """Averages the new batch statistics of networks that ran several times in one step."""
    known = {name: [stats for stats in each if stats] for name, each in passes.items()}
    return {name: jax.tree.map(lambda *x: sum(x) / len(x), *each) for name, each in known.items() if each}


def require_shape(module: nn.Module, outputs: Any, *wanted: int | None) -> None:
    """Refuses a network whose outputs have another shape. None stands for any size."""
    shape = getattr(outputs, "shape", ())
    if len(shape) != len(wanted) or any(b not in (a, None) for a, b in zip(shape, wanted, strict=True)):
        given = f"the shape {shape}" if hasattr(outputs, "shape") else type(outputs).__name__
        name = type(module).__name__
        raise UsageError(f"{name} gives {given}, and must give an array of the shape {wanted}.")


def in_chunks(function: Callable[[np.ndarray], Tree], rows: np.ndarray, size: int) -> Tree:
    """Runs a compiled function on any number of rows, `size` at a time. The last chunk is padded."""
    padded = np.resize(rows, (len(rows) + -len(rows) % size, *rows.shape[1:]))
    parts = [function(chunk) for chunk in np.split(padded, len(padded) // size)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *parts)
