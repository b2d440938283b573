import functools

import jax
import numpy as np
import pytest
from jax.lax import stop_gradient

from forensics_core.devices import example_keys
from forensics_core.fast_cpu import CpuOps
from forensics_core.layers import Ops
from magjax.main import main
from magjax.models import PatchGan
from magjax.translation.models import ResNetGenerator, conv_down, conv_transpose
from magjax.translation.two_way import CycleGan, swap_with_pool
from tests.magjax.translation.conftest import descending, flags, size_of
from tests.support import assert_close, logged, random_like, start


def test_the_generator_has_the_references_size():
    biases_before_norms = 64 + 128 + 256 + 18 * 256 + 128 + 64
    assert size_of(ResNetGenerator()) == (11_378_179 - biases_before_norms, [(1, 256, 256, 3)])


@pytest.mark.parametrize(
    ("layer", "plain"),
    [
        (conv_down, lambda x, kernel: Ops().conv(x, kernel, stride=2, padding=1)),
        (conv_transpose, lambda x, kernel: jax.lax.conv_transpose(x, kernel, (2, 2), [(1, 2)] * 2)),
    ],
)
def test_fast_layers_equal_plain(layer, plain):
    forms = functools.partial(layer, CpuOps()), plain
    inputs = random_like([np.empty((2, 6, 8, 3)), np.empty((3, 3, 3, 5))])

    def both(*inputs):
        return [(f(*inputs), jax.grad(lambda *x, f=f: (f(*x) ** 3).sum(), (0, 1))(*inputs)) for f in forms]

    assert_close(*jax.jit(both)(*inputs))


def test_the_pool_fills_then_swaps_half_and_loses_no_image():
    numbers = np.arange(1000)
    pool, seen = swap_with_pool(np.zeros(50), numbers + 1.0, numbers, example_keys(0, numbers))
    assert seen[:50].tolist() == list(range(1, 51))
    assert np.mean(seen[50:] == numbers[50:] + 1) == pytest.approx(0.5, abs=0.05)
    assert sorted([*seen[50:].tolist(), *pool.tolist()]) == list(range(1, 1001))


def test_losses_and_gradients_equal_the_plain_formulas():
    model, state, batch = descending(CycleGan)
    after, losses = jax.jit(lambda state, batch: model.step(state, {}, batch, None))(state, batch)
    a, b, p = batch["modern"] / 127.5 - 1, batch["retro"] / 127.5 - 1, state.params
    paint, judge = (
        jax.jit(lambda own, x, module=module: module.apply({"params": own}, x))
        for module in (ResNetGenerator(2, 1), PatchGan(2))
    )

    def plain(to_retro, retro_critic):
        g, f = (lambda x, own=own: paint(own, x) for own in (to_retro, p["to_modern"]))
        old, new = g(a), f(b)
        fool = ((judge(p["retro_critic"], old) - 1) ** 2).mean()
        cycle = abs(f(old) - a).mean() + abs(g(new) - b).mean()
        real, fake = (judge(retro_critic, x) for x in (b, stop_gradient(old)))
        critic = (((real - 1) ** 2).mean() + (fake**2).mean()) / 2
        return fool + 10 * cycle + 5 * abs(g(b) - b).mean() + critic, critic

    names = "to_retro", "retro_critic"
    gradients, value = jax.jit(jax.grad(plain, (0, 1), has_aux=True))(*(p[name] for name in names))
    for name, gradient in zip(names, gradients, strict=True):
        assert_close(jax.tree.map(np.subtract, p[name], after.params[name]), gradient, 2e-3)
    assert losses["loss_retro_critic"] == pytest.approx(float(value), rel=1e-4)


def test_the_pool_survives_a_stop_and_a_change_of_devices(tmp_path, streets, runs):
    call = [*flags("cyclegan", streets), f"--workdir={tmp_path}"]
    process = start("-m", "magjax.main", *call, "--config.keep_checkpoints=9", JAX_NUM_CPU_DEVICES="2")
    assert "on 2 × cpu" in process.communicate()[1]
    for step in "4", "6":
        (tmp_path / "checkpoints" / step).rename(tmp_path / f".{step}")
    before = logged(tmp_path)
    assert main(call) == 0
    for two, resumed, one in zip(before, logged(tmp_path), logged(runs / "cyclegan"), strict=True):
        assert two == pytest.approx(one, rel=2e-3) and resumed == pytest.approx(one, rel=2e-3)
