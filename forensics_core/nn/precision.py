"""Mixed precision: large products run in the compute type; parameters, norms and losses stay float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax
import jax.numpy as jnp

DTYPES = ("float32", "bfloat16")
_dtype = ContextVar("compute_dtype", default="float32")


@contextmanager
def computing_in(dtype: str) -> Iterator[None]:
    """It is read while a function is traced, so it belongs inside the function that is compiled."""
    token = _dtype.set(dtype)
    try:
        yield
    finally:
        _dtype.reset(token)


def is_mixed() -> bool:
    return _dtype.get() != "float32"


def mixed(operation: Callable[[jax.Array, jax.Array], jax.Array], a: jax.Array, b: jax.Array) -> jax.Array:
    """A product or a convolution, and so its gradients, in the compute type. The result has `a`'s type."""
    dtype = _dtype.get()
    return (
        operation(a, b) if dtype == "float32" else operation(a.astype(dtype), b.astype(dtype)).astype(a.dtype)
    )


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    return mixed(jnp.matmul, a, b)
