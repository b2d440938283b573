"""Mixed precision: large products run in the compute type; parameters, norms and losses stay float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax
import jax.numpy as jnp

from forensics_core.nn.platforms import on_cpu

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


def narrow(x: jax.Array) -> jax.Array:
    """A hidden layer's output, which on an accelerator goes to the next layer in the compute type."""
    return x.astype(_dtype.get()) if is_mixed() and not on_cpu() else x


def mixed(operation: Callable[[jax.Array, jax.Array], jax.Array], a: jax.Array, b: jax.Array) -> jax.Array:
    """A product or a convolution, and so its gradients, in the compute type. The result has `a`'s type."""
    dtype = _dtype.get()
    return operation(a.astype(dtype), b.astype(dtype)).astype(a.dtype) if is_mixed() else operation(a, b)


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a @ b`. Mixed, it rounds its factors and those of its gradients, and sums in float32."""
    if not is_mixed():
        return a @ b
    if not on_cpu():
        return mixed(jnp.matmul, a, b)
    if b.ndim > 2:  # rounding many small matrices costs a CPU more than it saves
        return a @ b
    return _rounded(a.reshape(-1, len(b)), b).reshape(*a.shape[:-1], b.shape[1]).astype(a.dtype)


@jax.custom_vjp
def _rounded(a: jax.Array, b: jax.Array) -> jax.Array:
    halves = _row_major(a.astype(jnp.bfloat16)), _row_major(b.astype(jnp.bfloat16))
    return _row_major(jnp.matmul(*halves, preferred_element_type=jnp.float32))


def _gradients(factors: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b = factors
    return _rounded(g, b.T).astype(a.dtype), _rounded(a.T, g).astype(b.dtype)


_rounded.defvjp(lambda a, b: (_rounded(a, b), (a, b)), _gradients)


def _row_major(x: jax.Array) -> jax.Array:
    """XLA's CPU kernel for bfloat16 takes no transposed matrix, so no transpose may be folded into it."""
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)
