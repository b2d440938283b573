"""UNIT and AGGAN."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.lax import stop_gradient
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file

import magjax
from forensics_core import devices
from forensics_core.fast_cpu import CpuOps
from forensics_core.layers import Ops
from magjax.main import main
from magjax.translation import build_translator, models
from magjax.translation.models import AgganCritic, MultiScaleCritic
from magjax.translation.two_way import Aggan, Unit
from tests.magjax.translation.conftest import BASELINES, descending, flags, size_of
from tests.support import assert_close, logged, random_like


def test_the_configs_have_the_references_sizes():
    def sizes(kind):
        config = magjax.load_config(kind.recipe)
        assert config.data.to_dict() == magjax.load_config("cyclegan").data.to_dict()
        return size_of(build_translator(config)), size_of(kind(config, None, 1).critic, kind.critic_channels)

    picture, biases_before_norms = [(1, 256, 256, 3)], 64 + 128 + 256 + 16 * 256
    scales = [(1, side, side, 1) for side in (16, 8, 4)]
    assert sizes(Unit) == ((11_140_483 - biases_before_norms, picture), (3 * 2_757_057, scales))
    generator = 2 * 49 * 3 * 32 + 2 * 9 * (32 * 64 + 64 * 128) + 18 * 9 * 128**2 + 3
    attention = 49 * 3 * 32 + 9 * 32 * 64 + 2 * 9 * 64**2 + 64**2 + 64 * 32 + 32 + 1
    assert sizes(Aggan) == ((generator + attention, picture), (2_764_737 + 2 * 960, [(1, 30, 30, 1)]))


def conv(x, kernel, stride=1, mode="reflect"):
    margin = [((len(kernel) - 1) // 2,) * 2] * 2
    windows = sliding_window_view(np.pad(x, [(0, 0), *margin, (0, 0)], mode), kernel.shape[:2], (1, 2))
    return np.einsum("nhwcij,ijco->nhwo", windows[:, ::stride, ::stride], kernel)


def norm(x, axes=(1, 2), floor=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + floor)


def stage(*arguments, **options):
    return norm(conv(*arguments, **options)).clip(0)


def block(x, p):
    return x + norm(conv(stage(x, p["block0a"]), p["block0b"]))


def doubled(x):
    return x.repeat(2, 1).repeat(2, 2)


def tried(module, x):
    """Random parameters, and its outputs with them."""
    module = module.clone(ops=CpuOps())
    variables = random_like(jax.eval_shape(module.init, jax.random.key(0), x))
    return variables["params"], jax.jit(module.apply)(variables, x)


def test_units_translator_equals_its_plain_form():
    images = random_like(np.empty((2, 12, 16, 3)))
    p, found = tried(models.UnitTranslator(2, 1), images)
    e, d = p["encoder"], p["decoder"]
    x = block(block(stage(stage(stage(images, e["first"]), e["down2"], 2), e["down4"], 2), e), d)
    for name in "up2", "up1":
        x = norm(conv(doubled(x), d[name]) + d[f"{name}_bias"], (1, 2, 3), 0)
        x = (x * d[f"{name}_norm"]["scale"] + d[f"{name}_norm"]["bias"]).clip(0)
    assert_close(found, np.tanh(conv(x, d["last"]) + d["bias"]))


def test_units_critic_equals_its_plain_form_and_takes_small_pictures():
    images = random_like(np.empty((1, 32, 64, 3)))
    p, found = tried(MultiScaleCritic(2, scales=2), images)
    for scale in 0, 1:
        x = images
        for name in (f"scale{scale}_conv{depth}" for depth in range(4)):
            x = conv(x, p[name], 2) + p[f"{name}_bias"]
            x = np.maximum(x, 0.2 * x)
        assert_close(found[scale], conv(x, p[f"scale{scale}_last"]) + p[f"scale{scale}_bias"])
        padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=np.nan)
        images = np.nanmean(sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2], (4, 5))
    small, _ = jax.eval_shape(MultiScaleCritic(2).init_with_output, jax.random.key(0), images)
    assert [each.shape for each in small] == [(1, 1, 1, 1)] * 3


def test_aggans_attention_equals_its_plain_form():
    images = random_like(np.empty((2, 12, 16, 3)))
    p, found = tried(models.Attention(2), images)
    x = block(stage(stage(images, p["first"], 2), p["down"], 2, "constant"), p).clip(0)
    x = conv(stage(doubled(stage(doubled(x), p["up2"])), p["up1"]), p["last"]) + p["bias"]
    assert_close(found, 1 / (1 + np.exp(-x)))


def test_aggans_critic_sees_attended_pixels_alone_and_loses_its_norm_when_late():
    critic, shown = AgganCritic(2), random_like(np.empty((2, 32, 32, 4)))
    p = random_like(jax.eval_shape(critic.init, jax.random.key(0), shown))["params"]
    judge = jax.jit(lambda late: critic.apply({"params": p}, shown, late))
    for late in False, True:
        x = shown[..., :3] * (shown[..., 3:] >= 0.1 if late else 1)
        for depth, stride in enumerate((2, 2, 2, 1)):
            x = conv(x, p[f"conv{depth}"]["kernel"], stride, "constant") + p[f"conv{depth}"]["bias"]
            x = x if late else norm(x) * p[f"norm{depth}"]["scale"] + p[f"norm{depth}"]["bias"]
            x = np.maximum(x, 0.2 * x)
        assert_close(judge(late), conv(x, p["conv4"]["kernel"], 1, "constant") + p["conv4"]["bias"])


class Pixelwise(nn.Module):
    """Stands in for a network that a test above has checked, with its fields."""

    width: int = 0
    blocks: int = 0
    ops: Ops = Ops()

    @nn.compact
    def __call__(self, x):
        return jnp.tanh(x @ self.param("kernel", nn.initializers.zeros, (x.shape[-1], 3)))


class PixelwiseAttention(Pixelwise):
    def __call__(self, x):
        return super().__call__(x)[..., :1] * 0.1 + 0.1  # so that half of it is under the threshold


class TwoScales(Pixelwise):
    def __call__(self, x):
        scores = super().__call__(x)
        return [scores, scores[:, ::2, ::2] ** 2]


class LateAware(Pixelwise):
    def __call__(self, shown, late=False):
        return super().__call__(shown[..., :3] * jnp.where(late, shown[..., 3:] >= 0.1, 1))


def pixelwise(part, x):
    return jnp.tanh(x @ part["kernel"])


def ways(batch):
    """Each way's side, the other side, its source and its target."""
    a, b = batch["modern"] / 127.5 - 1, batch["retro"] / 127.5 - 1
    return ("retro", "modern", a, b), ("modern", "retro", b, a)


def moved(gradients):
    """The networks, or halves of translators, that have a gradient."""
    leaves = jax.tree.leaves_with_path(gradients)
    return {".".join(key.key for key in path[:-1]) for path, leaf in leaves if np.any(leaf)}


def check_step(model, state, found, plain, reach):
    """The step follows the weighted sum of the plain terms, each of which moves its own networks alone."""
    (after, losses), (gradients, terms) = found, plain
    assert_close(losses, {f"loss_{name}": value for name, value in terms.items()})
    assert {name: moved(gradients[name]) for name in reach} == reach
    weights = [model.config.loss.get(name.split("_to_")[0], 1) for name in gradients]
    total = jax.tree.map(lambda *each: np.tensordot(weights, np.array(each), 1), *gradients.values())
    assert_close(jax.tree.map(np.subtract, state.params, after.params), total)


def test_each_of_units_terms_moves_what_it_should_on_any_number_of_devices(monkeypatch):
    for name in "UnitEncoder", "UnitDecoder":
        monkeypatch.setattr(models, name, Pixelwise)
    monkeypatch.setattr(Unit, "critic", TwoScales())
    weights = {"loss.fool": 1.5, "loss.kl": 2.0, "loss.cycle_kl": 3.0, "loss.cycle": 7.0}
    model, state, batch = descending(Unit, **weights)
    keys = devices.example_keys(0, batch["index"])
    draw = jax.vmap(lambda key, use: jax.random.normal(jax.random.fold_in(key, use), (32, 32, 3)), (0, None))
    noises = jax.jit(jax.vmap(draw, (None, 0)))(keys, np.arange(8))

    def plain(p):
        terms = {}
        for n, (side, other, source, target) in enumerate(ways(batch)):
            there, back, critic = p[f"to_{side}"], p[f"to_{other}"], p[f"{side}_critic"]

            def distance(critic, x, wanted):
                return sum(((y - wanted) ** 2).mean() for y in TwoScales().apply({"params": critic}, x))

            mean = pixelwise(there["encoder"], source)
            fake = pixelwise(there["decoder"], mean + noises[2 + n])
            again = pixelwise(back["encoder"], fake)
            found = {
                "fool": distance(stop_gradient(critic), fake, 1),
                "reconstruction": abs(pixelwise(back["decoder"], mean + noises[2 + n]) - source).mean(),
                "cycle": abs(pixelwise(back["decoder"], again + noises[6 + n]) - source).mean(),
                "kl": (mean**2).mean(),
                "cycle_kl": (again**2).mean(),
            }
            terms |= {f"{name}_to_{side}": value for name, value in found.items()}
            terms[f"{side}_critic"] = distance(critic, target, 1) + distance(critic, stop_gradient(fake), 0)
        return terms, terms

    there = {"to_retro.encoder", "to_retro.decoder"}
    reach = {
        "fool_to_retro": there,
        "reconstruction_to_retro": {"to_retro.encoder", "to_modern.decoder"},
        "kl_to_retro": {"to_retro.encoder"},
        "cycle_kl_to_retro": there | {"to_modern.encoder"},
        "cycle_to_retro": there | {"to_modern.encoder", "to_modern.decoder"},
        "retro_critic": {"retro_critic"},
    }
    found = on_two_devices(model, state, batch)(state)
    check_step(model, state, found, jax.jit(jax.jacrev(plain, has_aux=True))(state.params), reach)


def on_two_devices(model, state, batch):
    """The step, with one example on each of two mapped devices."""

    def step(state):
        def share(own):
            return model.step(state, {}, own, "batch")

        found = jax.vmap(share, axis_name="batch")({key: x[:, None] for key, x in batch.items()})
        return jax.tree.map(lambda x: x[1], found)

    return jax.jit(step)


def test_each_of_aggans_terms_moves_what_it_should_in_both_phases_on_any_number_of_devices(monkeypatch):
    monkeypatch.setattr(models, "ResNetGenerator", Pixelwise)
    monkeypatch.setattr(models, "Attention", PixelwiseAttention)
    monkeypatch.setattr(Aggan, "critic", LateAware())
    model, state, batch = descending(Aggan, optax.sgd(1.0, momentum=0.5), **{"loss.fool": 1.5})

    def plain(p, late):
        def attention(side, x):
            kernel = p[f"to_{side}"]["attention"]["kernel"]
            return 0.1 * jnp.tanh(x @ jnp.where(late, stop_gradient(kernel), kernel))[..., :1] + 0.1

        def to(side, x):
            a = attention(side, x)
            return a * pixelwise(p[f"to_{side}"]["generator"], x) + (1 - a) * x

        def distance(critic, x, a, wanted):
            return ((pixelwise(critic, jnp.where(late & (a < 0.1), 0, x)) - wanted) ** 2).mean()

        terms = {}
        for side, other, source, target in ways(batch):
            critic, fake, a = p[f"{side}_critic"], to(side, source), attention(side, source)
            terms[f"fool_to_{side}"] = distance(stop_gradient(critic), fake, a, 1)
            terms[f"cycle_to_{side}"] = abs(to(other, fake) - source).mean()
            real = distance(critic, target, attention(other, target), 1)
            terms[f"{side}_critic"] = (real + distance(critic, stop_gradient(fake), a, 0)) / 2
        return terms, terms

    step = on_two_devices(model, state, batch)
    formulas = jax.jit(jax.jacrev(plain, has_aux=True))
    for number, parts in (3, ("generator", "attention")), (4, ("generator",)):  # two epochs are four steps
        reach = {
            "fool_to_retro": {f"to_retro.{part}" for part in parts},
            "cycle_to_retro": {f"to_{side}.{part}" for side in ("retro", "modern") for part in parts},
            "retro_critic": {"retro_critic"},
        }
        found = step(state._replace(step=np.int32(number)))
        check_step(model, state, found, formulas(state.params, number == 4), reach)

    early, _ = step(state._replace(step=np.int32(3)))  # which leaves momentum
    changes = jax.tree.map(np.subtract, step(early)[0].params, early.params)
    assert moved(changes) == {"to_retro.generator", "to_modern.generator", "retro_critic", "modern_critic"}


@pytest.mark.parametrize("config", BASELINES)
def test_it_trains_resumes_exactly_exports_and_translates(tmp_path, streets, config, monkeypatch):
    compile_step, steps = devices.compile_step, []  # the second start takes the first one's compiled step
    monkeypatch.setattr(devices, "compile_step", lambda *x: steps.append(compile_step(*x)) or steps[0])
    run, call = tmp_path / "run", [*flags(config, streets), "--config.keep_checkpoints=9"]
    assert main([*call, f"--workdir={run}"]) == 0
    unbroken = logged(run)
    for step in "4", "6":
        (run / "checkpoints" / step).rename(tmp_path / step)
    assert main([*call, f"--workdir={run}"]) == 0
    assert logged(run) == unbroken and len(unbroken) == 6

    magjax.export(run, tmp_path / "model")
    assert not any("critic" in name for name in load_file(tmp_path / "model/weights.safetensors"))
    Image.open(streets / "modern/0.jpg").crop((0, 0, 48, 48)).save(tmp_path / "a.png")
    (result,) = magjax.translate(tmp_path / "a.png", tmp_path / "out", tmp_path / "model")
    assert Image.open(tmp_path / "out" / result["translated"]).size == (32, 32)


@pytest.mark.parametrize(
    ("config", "setting", "words"),
    [
        ("cyclegan", "translator.kind=unit", "--config=unit"),
        ("unit", "translator.kind=aggan", "--config=aggan"),
        ("unit", "translator.kind=cyclegan", "--config=cyclegan"),
        ("aggan", "attention.threshold=1", "under 1"),
        ("unit", "discriminator.scales=0", "at least 1"),
    ],
)
def test_bad_settings_are_refused(tmp_path, refused, config, setting, words):
    assert words in refused(f"--config={config}", f"--config.{setting}", "--workdir", tmp_path)


@pytest.mark.parametrize("same", [False, True])
def test_units_two_ways_start_alike_only_if_asked(same):
    model, *_ = descending(Unit, **{"generator.same_start": same})
    params = jax.jit(model.init)(jax.random.key(0), {}).params
    assert jax.tree.all(jax.tree.map(np.array_equal, params["to_retro"], params["to_modern"])) == same
