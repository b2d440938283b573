import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from forensics_core.nn.convolution import _suits_winograd, conv, halving_conv, plain_conv
from tests.support import assert_close, random_like


@pytest.mark.parametrize(
    ("size", "channels", "shape"), [(2, 128, (2, 31, 34)), (3, 64, (1, 30, 33)), (4, 64, (3, 17, 22))]
)
def test_it_equals_the_plain_convolution_and_its_gradients(size, channels, shape):
    inputs = random_like([np.empty((*shape, channels)), np.empty((size, size, channels, channels + 3))])
    assert _suits_winograd(*inputs)

    @functools.partial(jax.jit, static_argnums=0)
    def both(form, inputs):
        y, pull_back = jax.vjp(lambda x, kernel: form(x, kernel, padding=1), *inputs)
        return y, pull_back(random_like(y, seed=1))

    assert_close(both(conv, inputs), both(plain_conv, inputs), 3e-5)


@pytest.mark.parametrize("size", [3, 4, 7])
def test_a_halving_convolution_equals_the_strided_one(size):
    inputs = random_like([np.empty((2, 12, 10, 3)), np.empty((size, size, 3, 5))])
    assert_close(halving_conv(*inputs), plain_conv(*inputs, stride=2, padding=(size - 1) // 2))


@pytest.mark.parametrize(("groups", "outputs", "stride"), [(6, 6, 1), (6, 12, 2), (2, 4, 1), (3, 3, 2)])
def test_a_convolution_in_groups_equals_one_for_each_group(groups, outputs, stride):
    inputs = random_like([np.empty((2, 7, 6, 6)), np.empty((3, 3, 6 // groups, outputs))])

    def apart(x, kernel):
        pairs = zip(jnp.split(x, groups, -1), jnp.split(kernel, groups, -1), strict=True)
        return jnp.concatenate([plain_conv(*pair, stride, padding=1) for pair in pairs], -1)

    def both(form):
        return jax.jit(lambda *x: (form(*x), jax.grad(lambda *x: (form(*x) ** 3).sum(), (0, 1))(*x)))(*inputs)

    wanted = both(apart)
    assert_close(both(halving_conv if stride == 2 else lambda *x: conv(*x, padding=1)), wanted)
    assert_close(both(lambda *x: plain_conv(*x, stride, padding=1)), wanted)
