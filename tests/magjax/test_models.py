import functools

import jax
import numpy as np
import pytest

from forensics_core.fast_cpu import CpuOps
from forensics_core.layers import Ops, standardise
from magjax.models import PatchGan, Retoucher, UNet
from tests.support import assert_close, random_like

KEY = jax.random.key(0)
# Table 1 of the supplement, with 3 channels in and 12 out: kernel, channels in, channels out, output side.
TABLE = {
    "conv0": (4, 3, 64, 256), "conv1": (4, 64, 64, 128), "conv2": (4, 64, 128, 64),
    "conv3": (4, 128, 256, 32), "conv4": (4, 256, 512, 16), "conv5": (4, 512, 512, 8),
    "conv6": (4, 512, 512, 4), "conv7": (4, 512, 512, 2), "conv8": (4, 512, 512, 1),
    "up0": (3, 512, 512, 2), "up1": (3, 1024, 512, 4), "up2": (3, 1024, 512, 8),
    "up3": (3, 1024, 512, 16), "up4": (3, 1024, 256, 32), "up5": (3, 512, 128, 64),
    "up6": (3, 256, 64, 128), "up7": (3, 128, 64, 256), "up8": (3, 128, 12, 512),
}  # fmt: skip
PATCHGAN = {
    "conv0": (4, 3, 64, 256), "conv1": (4, 64, 128, 128), "conv2": (4, 128, 256, 64),
    "conv3": (4, 256, 512, 63), "conv4": (4, 512, 1, 62),
}  # fmt: skip


def noise(*shape, seed=0):
    return random_like(np.empty(shape), seed, 1)


def params_of(network, x):
    return random_like(jax.eval_shape(network.init, KEY, x))


def with_gradients(function, *inputs):
    def run(*inputs):
        y, pull_back = jax.vjp(function, *inputs)
        return y, pull_back(noise(*y.shape, seed=9))

    return jax.jit(run)(*inputs)


@pytest.mark.parametrize(
    ("network", "table", "unnormed", "count"),
    [
        (UNet(12), TABLE, {"conv0", "conv8", "up8"}, 39_308_236),
        (PatchGan(), PATCHGAN, {"conv0", "conv4"}, 2_765_633),
    ],
)
def test_layers_are_the_papers(network, table, unnormed, count):
    x = jax.ShapeDtypeStruct((1, 512, 512, 3), np.float32)
    found = jax.eval_shape(lambda x: network.init(KEY, x, capture_intermediates=True, mutable=True), x)
    assert set(found["params"]) == set(table)
    for name, (size, inputs, outputs, side) in table.items():
        assert found["params"][name]["kernel"].shape == (size, size, inputs, outputs)
        assert found["intermediates"][name]["__call__"][0].shape == (1, side, side, outputs)
        assert ("scale" in found["params"][name]) == (name not in unnormed)
    by_hand = sum(k * k * i * o + o * (1 + (name not in unnormed)) for name, (k, i, o, _) in table.items())
    assert sum(leaf.size for leaf in jax.tree.leaves(found["params"])) == by_hand == count


@pytest.mark.parametrize(("height", "width", "outputs"), [(2, 2, 4), (18, 16, 2), (102, 104, 2), (52, 50, 7)])
@pytest.mark.parametrize(
    ("layer", "size"),
    [
        (lambda ops, x, k: ops.upsample_conv(x, k), 3),
        (lambda ops, x, k: ops.conv(x, k, stride=2, padding=1), 4),
        (lambda ops, x, k: ops.conv(x, k, padding=1), 3),
    ],
)
def test_fast_layer_equals_plain(layer, size, height, width, outputs):
    inputs = noise(2, height, width, 3), noise(size, size, 3, outputs, seed=1)
    assert_close(*(with_gradients(functools.partial(layer, ops), *inputs) for ops in (CpuOps(), Ops())))


@pytest.mark.parametrize("network", [UNet(3, (4, 5, 6)), PatchGan(2)])
def test_fast_network_equals_plain(network):
    x = noise(2, 64, 32, 3)
    inputs = params_of(network, x), x
    assert type(network.ops) is Ops
    assert_close(
        with_gradients(network.clone(ops=CpuOps()).apply, *inputs),
        with_gradients(network.apply, *inputs),
        1e-3,
    )


def test_instance_norm_by_hand():
    x = np.array([[1, 3], [10, 50]], np.float32).reshape(2, 1, 2, 1)
    np.testing.assert_allclose(standardise(x).ravel(), [-1, 1, -1, 1], atol=1e-4)


def test_dropout_follows_the_examples_own_key():
    network, x, keys = UNet(2, (4, 4, 4)), noise(2, 16, 16, 3), jax.random.split(KEY)
    apply, params = jax.jit(network.apply), params_of(network, x)
    assert_close(apply(params, x, keys)[1:], apply(params, x[1:], keys[1:]))
    assert not np.allclose(apply(params, x, keys), apply(params, x), atol=0.01)


def test_retoucher_blends_by_attention():
    network, x = Retoucher(widths=(2, 2)), noise(1, 8, 8, 3)
    params = jax.tree.map(np.zeros_like, params_of(network, x))["params"]
    params["up1"]["bias"][:] = np.arctanh([0.8, 0.0, -0.4, -0.5])
    retouched, alpha = jax.jit(lambda: network.apply({"params": params}, x))()
    assert_close(
        (retouched, alpha), (0.25 * np.array([0.8, 0, -0.4]) + 0.75 * x, np.full((1, 8, 8, 1), 0.25))
    )
