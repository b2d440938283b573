"""A frozen dense layer with a trained low-rank change: x·(W + A·B). Hu et al. 2021."""

import jax

from forensics_core.nn.precision import product


def plain_adapted(x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array) -> jax.Array:
    return x @ frozen + x @ down @ up


@jax.custom_vjp
def adapted(x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array) -> jax.Array:
    """Equals `plain_adapted` for x of (T, I), in one large product each way. `frozen` gets no gradient."""
    return product(x, frozen + down @ up)


def _forward(
    x: jax.Array, frozen: jax.Array, down: jax.Array, up: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    merged = frozen + down @ up
    return product(x, merged), (x, merged, down, up)


def _backward(saved: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array | None, ...]:
    x, merged, down, up = saved
    # The barriers make XLA transpose the thin factors, which is cheap, and not the wide ones.
    thin_g, thin_x = jax.lax.optimization_barrier((product(g, up.T).T, product(x, down).T))
    return product(g, merged.T), None, jax.lax.optimization_barrier(product(thin_g, x)).T, product(thin_x, g)


adapted.defvjp(_forward, _backward)
