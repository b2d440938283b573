"""Builds and applies the networks that a config chooses, which are plain Flax modules.

A module's fields are filled from the keys of its config section. Its call may take `train`, a bool, and
`keys`, a random key for each example when training and otherwise None. It may also have:

- `multiple`, of which an input's height and width must be;
- `frozen_variables()`: Flax collections that it reads, and that are neither trained nor saved;
- `starting_variables()`: those of its `params` and `batch_stats` that do not start at random, by submodule;
- `for_inference(variables)`: a faster module with its variables.

`weights` hold each network's parameters under its name, and under `batch_stats` the statistics of those that
have any.
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

import flax.linen as nn
import jax

from forensics_base.errors import UsageError
from forensics_base.registry import Registry
from forensics_core.nn import Tree

STATS = "batch_stats"
device_axes = ContextVar[tuple[str, ...]]("device_axes", default=())  # over which a batch is shared out
Modules = Registry[type[nn.Module]]


def module_class(thing: Any) -> type[nn.Module]:
    """What a registry of networks takes."""
    if not (isinstance(thing, type) and issubclass(thing, nn.Module)):
        raise UsageError(f"A network must be a subclass of flax.linen.Module, and {thing!r} is not.")
    return thing


def build(kind: type[nn.Module], settings: Mapping[str, Any], **given: Any) -> nn.Module:
    fields = {field.name for field in dataclasses.fields(kind)} - {"name", "parent"}
    values = {key: value for key, value in {**settings, **given}.items() if key in fields}
    try:
        return kind(
            **{key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
        )
    except TypeError as error:
        raise UsageError(
            f"{error}. Give the field a default, or a key in the network's config section."
        ) from error


def multiple_of(module: nn.Module) -> int:
    return getattr(module, "multiple", 1)


def frozen_variables(module: nn.Module) -> Tree:
    return getattr(module, "frozen_variables", dict)()


def starting_variables(module: nn.Module) -> Tree:
    return getattr(module, "starting_variables", dict)()


def for_inference(module: nn.Module, variables: Tree) -> tuple[Callable[..., Any], Tree]:
    """`apply` of its fastest form, to be called with the variables, which are now on the device."""
    if hasattr(module, "for_inference"):
        module, variables = module.for_inference(variables)
    return lambda *arguments: apply(module, *arguments), jax.device_put(variables)


def variables_of(weights: Tree, name: str, frozen: Tree = None) -> Tree:
    stats = {STATS: weights[STATS][name]} if name in weights.get(STATS, {}) else {}
    return {"params": weights.get(name, {}), **stats, **(frozen or {})}


def weights_of(variables: Mapping[str, Tree]) -> Tree:
    """From each network's variables."""
    stats = {name: each[STATS] for name, each in variables.items() if STATS in each}
    return {name: each.get("params", {}) for name, each in variables.items()} | (
        {STATS: stats} if stats else {}
    )


def init(
    module: nn.Module, key: jax.Array, frozen: Tree, *inputs: Any, start: Tree = None, method: Any = None
) -> tuple[Any, Tree]:
    """Its outputs, and its new variables, of which `start` replaces some."""
    rngs, options = {"params": key}, options_for(method or module.__call__, None)
    outputs, made = module.apply(
        frozen, *inputs, rngs=rngs, mutable=["params", STATS], method=method, **options
    )
    return outputs, {name: values | (start or {}).get(name, {}) for name, values in made.items()}


def apply(module: nn.Module, variables: Tree, *inputs: Any, method: Any = None) -> Any:
    return module.apply(variables, *inputs, method=method, **options_for(method or module.__call__, None))


def apply_training(
    module: nn.Module,
    variables: Tree,
    keys: jax.Array,
    *inputs: Any,
    method: Any = None,
    axes: Sequence[str] = (),
) -> tuple[Any, Tree]:
    """Its outputs, and its new batch statistics or None.

    Batch norm spans all devices, and any further `axes` of `jax.vmap`, so their number changes no result.
    """
    axes = (*device_axes.get(), *axes)

    def span(call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
        if isinstance(context.module, nn.BatchNorm):
            object.__setattr__(context.module, "axis_name", axes)
        return call(*arguments, **options)

    rngs, options = {"dropout": keys[0]}, options_for(method or module.__call__, keys)
    with nn.intercept_methods(span) if axes and STATS in variables else nullcontext():
        outputs, changed = module.apply(
            variables, *inputs, rngs=rngs, mutable=STATS, method=method, **options
        )
    return outputs, changed.get(STATS)


def options_for(method: Callable[..., Any], keys: jax.Array | None) -> dict[str, Any]:
    """Those of `keys` and `train` that it takes."""
    taken = inspect.signature(method).parameters
    return {name: value for name, value in (("keys", keys), ("train", keys is not None)) if name in taken}


def mean_stats(passes: Mapping[str, Iterable[Tree]]) -> dict[str, Tree]:
    """Of networks that ran several times in a step, each time from the same statistics."""
    known = {name: [stats for stats in each if stats] for name, each in passes.items()}
    return {name: jax.tree.map(lambda *x: sum(x) / len(x), *each) for name, each in known.items() if each}


def require_shape(module: nn.Module, outputs: Any, *wanted: int | None) -> None:
    """None stands for any size."""
    shape = getattr(outputs, "shape", None)
    if (
        shape is None
        or len(shape) != len(wanted)
        or any(b not in (a, None) for a, b in zip(shape, wanted, strict=True))
    ):
        given = type(outputs).__name__ if shape is None else f"the shape {shape}"
        raise UsageError(
            f"{type(module).__name__} gives {given}, and must give an array of the shape {wanted}."
        )
