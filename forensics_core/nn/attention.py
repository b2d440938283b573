"""Self-attention, from queries, keys and values side by side, (N, T, 3·C), to (N, T, C)."""

import jax
import jax.numpy as jnp

from forensics_core.nn.precision import product

_HEAD_WIDTH = 64
_MANY = 400  # tokens, from which all heads' scores no longer stay in a CPU's cache
_TILE = 16  # columns; XLA's CPU product is fastest on a multiple of them


def plain_attention(qkv: jax.Array) -> jax.Array:
    q, k, v = _heads(qkv)
    return _joined(product(jax.nn.softmax(product(q, k.mT)), v))


def attention(qkv: jax.Array) -> jax.Array:
    """Equals `plain_attention`, which is what accelerators get."""
    if qkv.shape[1] < _MANY:
        return plain_attention(qkv)
    return jax.lax.platform_dependent(qkv, cpu=_head_by_head, default=plain_attention)


def _head_by_head(qkv: jax.Array) -> jax.Array:
    """The keys are padded with the first, which moves no maximum and is taken out of the sum again."""

    def one(head: tuple[jax.Array, ...]) -> jax.Array:
        scores = head[0] @ head[1]
        shares = jnp.exp(scores - scores.max(-1, keepdims=True))
        return shares @ head[2] / (shares.sum(-1, keepdims=True) - spare * shares[:, :1])

    heads, spare = _heads(qkv), -qkv.shape[1] % _TILE
    q, k, v = (x.reshape(-1, *x.shape[2:]) for x in heads)
    k, v = jnp.concatenate([k, k[:, :1].repeat(spare, 1)], 1), jnp.pad(v, ((0, 0), (0, spare), (0, 0)))
    return _joined(jax.lax.map(one, (q, k.mT, v)).reshape(heads[0].shape))


def _heads(qkv: jax.Array) -> tuple[jax.Array, ...]:
    """Each (N, heads, T, 64). The queries are scaled."""
    q, k, v = qkv.reshape(*qkv.shape[:2], 3, -1, _HEAD_WIDTH).transpose(2, 0, 3, 1, 4)
    return q * _HEAD_WIDTH**-0.5, k, v


def _joined(heads: jax.Array) -> jax.Array:
    return heads.swapaxes(1, 2).reshape(len(heads), heads.shape[2], -1)
