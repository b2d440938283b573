import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from forensics_core.fast_cpu import CpuOps, SubpixelOps, _suits_winograd, ops_for_device
from forensics_core.layers import Ops
from tests.support import assert_close, random_like

PLAIN, FAST = Ops(), CpuOps()


def with_gradients(function, inputs):
    def both(inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, pull_back(random_like(y, seed=1))

    return jax.jit(both)(inputs)


@pytest.mark.parametrize(
    ("size", "channels", "shape"), [(2, 128, (2, 31, 34)), (3, 64, (1, 30, 33)), (4, 64, (3, 17, 22))]
)
def test_winograd_equals_the_plain_convolution_and_its_gradients(size, channels, shape):
    inputs = random_like([np.empty((*shape, channels)), np.empty((size, size, channels, channels + 3))])
    assert _suits_winograd(FAST, *inputs)
    found, wanted = (with_gradients(functools.partial(ops.conv, padding=1), inputs) for ops in (FAST, PLAIN))
    assert_close(found, wanted, 3e-5)


@pytest.mark.parametrize(("size", "padding"), [(3, 1), (4, 1), (7, 3), (3, 0), (4, 2)])
@pytest.mark.parametrize("height", [12, 13])
def test_a_convolution_of_stride_2_equals_the_plain_one(size, padding, height):
    inputs = random_like([np.empty((2, height, 10, 3)), np.empty((size, size, 3, 5))])
    assert_close(FAST.conv(*inputs, 2, padding), PLAIN.conv(*inputs, 2, padding))


@pytest.mark.parametrize(("groups", "outputs", "stride"), [(6, 6, 1), (6, 12, 2), (2, 4, 1), (3, 3, 2)])
def test_a_convolution_in_groups_equals_one_for_each_group(groups, outputs, stride):
    inputs = random_like([np.empty((2, 7, 6, 6)), np.empty((3, 3, 6 // groups, outputs))])

    def apart(x, kernel):
        pairs = zip(jnp.split(x, groups, -1), jnp.split(kernel, groups, -1), strict=True)
        return jnp.concatenate([PLAIN.conv(*pair, stride, padding=1) for pair in pairs], -1)

    wanted = with_gradients(apart, inputs)
    for ops in FAST, PLAIN:
        assert_close(with_gradients(functools.partial(ops.conv, stride=stride, padding=1), inputs), wanted)


def test_the_subpixel_convolution_equals_upsampling():
    inputs = random_like([np.empty((2, 16, 19, 3)), np.empty((3, 3, 3, 5))])
    assert_close(*(with_gradients(ops.upsample_conv, inputs) for ops in (SubpixelOps(), PLAIN)))


@pytest.mark.parametrize(("tokens", "scale"), [(401, 1), (416, 1), (409, 8)])  # the last overflows a bare exp
def test_the_cpus_attention_equals_the_plain_one(tokens, scale):
    q, k, v = random_like([np.empty((2, 2, tokens, 64))] * 3, scale=scale)
    assert_close(*(with_gradients(ops.attention, [q / 8, k, v]) for ops in (FAST, PLAIN)))


def test_a_mixed_product_and_its_gradients_are_those_of_the_rounded_factors():
    a, b, g = random_like([np.empty(shape) for shape in [(2, 5, 7), (7, 3), (2, 5, 3)]], scale=1)
    found, back = jax.vjp(CpuOps("bfloat16").matmul, a, b)
    ra, rb, rg = (x.astype(jnp.bfloat16).astype("f") for x in (a, b, g))
    assert_close((found, *back(g)), (ra @ rb, rg @ rb.T, np.einsum("nti,nto->io", ra, rg)), 1e-5)
    assert np.abs(found - a @ b).max() > 1e-3


def test_only_a_cpu_gets_the_cpus_forms(monkeypatch):
    assert ops_for_device("bfloat16") == CpuOps("bfloat16")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert ops_for_device() == SubpixelOps() != CpuOps()
