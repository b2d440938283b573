import jax
import numpy as np
import pytest

from forensics_core.convolution import _suits_winograd, conv, plain_conv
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
