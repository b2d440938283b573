"""The earlier fakes that a critic is shown, so that it does not forget them."""

import jax
import jax.numpy as jnp


def swap_with_pool(
    pool: jax.Array, fakes: jax.Array, indices: jax.Array, keys: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The new pool, and what the critic sees. Once the pool is full, half the fakes swap with an old one."""

    def one(pool: jax.Array, example: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        fake, index, key = example
        filling = index < len(pool)
        drawn = jax.random.randint(key, (), 0, 2 * len(pool))
        slot, swaps = jnp.where(filling, index, drawn % len(pool)), ~filling & (drawn < len(pool))
        old = pool[slot]
        return pool.at[slot].set(jnp.where(filling | swaps, fake, old)), jnp.where(swaps, old, fake)

    return jax.lax.scan(one, pool, (fakes, indices.astype(jnp.int32), keys))
