"""A frozen dense layer with a trained low-rank change: x·(W + A·B). Hu et al. 2021."""

import functools

import jax
import jax.numpy as jnp


def plain_adapted(x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array) -> jax.Array:
    return x @ frozen + x @ down @ up


def product(a: jax.Array, b: jax.Array, dtype: str) -> jax.Array:
    """a·b in float32, from factors rounded to `dtype`."""
    # XLA would fold a transposition into the product, and so miss the CPU's bfloat16 kernel.
    a, b = (jax.lax.optimization_barrier(factor.astype(dtype)) for factor in (a, b))
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def adapted(x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array, dtype: str) -> jax.Array:
    """Equals `plain_adapted` for x of (T, I), in one large product each way. `frozen` gets no gradient."""
    return product(x, frozen + down @ up, dtype)


def _forward(
    x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array, dtype: str
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    merged = (frozen + down @ up).astype(dtype)
    return product(x, merged, dtype), (x, merged, down, up)


def _backward(dtype: str, saved: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array | None, ...]:
    x, merged, down, up = saved
    # Thin factors go on the left, where transposing them is cheap.
    d_down = jax.lax.optimization_barrier(product((g @ up.T).T, x, "float32")).T
    return product(g, merged.T, dtype), None, d_down, product((x @ down).T, g, "float32")


adapted.defvjp(_forward, _backward)
