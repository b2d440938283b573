"""Keeps traced networks between commands. JAX's own cache saves the compiling, but not the tracing."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import flax
import jax
import jaxlib
import numpy as np

from forensics_core.models import cache


def kept_jit(function: Callable[..., Any], module: flax.linen.Module) -> Callable[..., Any]:
    """`jax.jit` of a function of ours, which closes over nothing but what `module` decides.

    A plug-in's network is traced each time, since nothing says when its code has changed.
    """
    traced = jax.jit(function)
    if not cache.in_use() or type(module).__module__.partition(".")[0] not in cache.PACKAGES:
        return traced

    @functools.cache
    def restored(structure: Any, *leaves: jax.ShapeDtypeStruct) -> Callable[..., Any]:
        libraries = [library.__version__ for library in (cv2, flax, jax, jaxlib, np)]
        settings = sorted(jax.config.values.items()), jax.default_backend()
        place = function.__module__, function.__code__.co_firstlineno
        key = libraries, settings, place, type(module), module, structure, leaves
        if not (content := cache.recall(key)):
            content = bytes(jax.export.export(traced)(*jax.tree.unflatten(structure, leaves)).serialize())
            cache.keep(key, content)
        return jax.jit(jax.export.deserialize(bytearray(content)).call)

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        return restored(structure, *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves))(*arguments)

    return call
