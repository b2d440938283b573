import jax
import numpy as np
import pytest

from forensics_core.nn.attention import attention, plain_attention
from tests.support import assert_close, random_like


@pytest.mark.parametrize(("tokens", "scale"), [(401, 1), (416, 1), (409, 8)])  # the last overflows a bare exp
def test_the_cpus_attention_equals_plain(tokens, scale):
    qkv = random_like(np.empty((2, tokens, 3 * 128)), scale=scale)
    fast, plain = (
        jax.jit(lambda x, f=f: (f(x), jax.grad(lambda x: (f(x) ** 2).sum())(x)))
        for f in (attention, plain_attention)
    )
    assert_close(fast(qkv), plain(qkv))


@pytest.mark.parametrize(("platform", "plain"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_an_accelerator_gets_the_plain_attention(platform, plain):
    qkv = jax.ShapeDtypeStruct((1, 401, 3 * 128), np.float32)
    lowered = jax.export.export(jax.jit(attention), platforms=[platform])(qkv).mlir_module()
    assert ("1x2x401x401xf32" in lowered) == plain
