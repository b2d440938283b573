import jax
import numpy as np
import optax
import pytest

import magjax
from forensics_core.training.devices import example_keys
from forensics_core.training.optimisers import Optimiser
from magjax.main import main
from magjax.networks.patchgan import PatchGan
from magjax.translation.cyclegan import CycleGan, swap_with_pool
from magjax.translation.translators import cyclegan as resnet
from tests.support import assert_close, logged, random_like, start
from tests.translation.conftest import OWN, TINY, flags


def test_the_generator_has_the_references_size():
    x = np.zeros((1, 256, 256, 3), np.float32)
    y, variables = jax.eval_shape(resnet.ResNetGenerator().init_with_output, jax.random.key(0), x)
    biases_before_norms = 64 + 128 + 256 + 18 * 256 + 128 + 64
    assert sum(leaf.size for leaf in jax.tree.leaves(variables)) == 11_378_179 - biases_before_norms
    assert y.shape == x.shape


@pytest.mark.parametrize("forms", [(resnet.halve, resnet.plain_halve), (resnet.double, resnet.plain_double)])
def test_rewritten_layers_equal_plain(forms):
    inputs = random_like([np.empty((2, 6, 8, 3)), np.empty((3, 3, 3, 5))])
    fast, plain = ((f(*inputs), jax.grad(lambda *x, f=f: (f(*x) ** 3).sum(), (0, 1))(*inputs)) for f in forms)
    assert_close(fast, plain)


def test_the_pool_fills_then_swaps_half_and_loses_no_image():
    numbers = np.arange(1000)
    pool, seen = swap_with_pool(np.zeros(50), numbers + 1.0, numbers, example_keys(0, numbers))
    assert seen[:50].tolist() == list(range(1, 51))
    assert np.mean(seen[50:] == numbers[50:] + 1) == pytest.approx(0.5, abs=0.05)
    assert sorted([*seen[50:].tolist(), *pool.tolist()]) == list(range(1, 1001))


def test_losses_and_gradients_equal_the_plain_formulas():
    config = magjax.load_config("cyclegan", TINY | OWN["cyclegan"])
    model = CycleGan(config, Optimiser(optax.sgd(1.0), {}))
    shapes = jax.eval_shape(model.init, jax.random.key(0), {})
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)._replace(
        params=random_like(shapes.params)
    )
    a, b = np.random.default_rng(0).integers(256, size=(2, 2, 32, 32, 3), dtype=np.uint8)
    batch = {"spliced": a, "authentic": b, "index": np.uint32([0, 1])}
    after, losses = jax.jit(lambda state: model.step(state, {}, batch, lambda x: x))(state)
    a, b = a / 127.5 - 1, b / 127.5 - 1

    def plain(p):
        g, f = (lambda x, n=n: model.generator.apply({"params": p[n]}, x) for n in ("to_retro", "to_modern"))
        old, new = (
            lambda x, n=n: PatchGan(2).apply({"params": p[n]}, x) for n in ("retro_critic", "modern_critic")
        )
        fool = ((old(g(a)) - 1) ** 2).mean() + ((new(f(b)) - 1) ** 2).mean()
        cycle, identity = (
            abs(f(g(a)) - a).mean() + abs(g(f(b)) - b).mean(),
            abs(g(b) - b).mean() + abs(f(a) - a).mean(),
        )
        return {
            "to_retro": fool + 10 * cycle + 5 * identity,
            "retro_critic": (((old(b) - 1) ** 2).mean() + (old(g(a)) ** 2).mean()) / 2,
        }

    for name in "to_retro", "retro_critic":
        value, gradient = jax.jit(jax.value_and_grad(lambda own, n=name: plain(state.params | {n: own})[n]))(
            state.params[name]
        )
        assert_close(jax.tree.map(np.subtract, state.params[name], after.params[name]), gradient, 2e-3)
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
