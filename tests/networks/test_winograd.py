import jax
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

    def both(form):
        y, pull_back = jax.vjp(lambda x, kernel: form(x, kernel, padding=1), *inputs)
        return y, pull_back(random_like(y, seed=1))

    assert_close(both(conv), both(plain_conv), 3e-5)


@pytest.mark.parametrize("size", [3, 4, 7])
def test_a_halving_convolution_equals_the_strided_one(size):
    inputs = random_like([np.empty((2, 12, 10, 3)), np.empty((size, size, 3, 5))])
    assert_close(halving_conv(*inputs), plain_conv(*inputs, stride=2, padding=(size - 1) // 2))
