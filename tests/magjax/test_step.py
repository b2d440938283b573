import dataclasses
import logging
import re
from math import exp, log

import cv2
import jax
import numpy as np
import optax
import pytest

import magjax
from forensics_core.devices import example_keys
from forensics_core.optimisers import Optimiser, build_optimiser, learning_rate
from magjax import losses, short_runs, training
from magjax.data import Data
from magjax.models import PatchGan, Retoucher, UNet
from magjax.short_runs import retouch
from magjax.step import fork
from tests.support import TINY, assert_close, random_like

TRAINS = {
    "on_spliced": "annotator",
    "on_retouched": "annotator",
    "on_authentic": "annotator",
    "fool_annotation_critic": "annotator",
    "fool_annotator": "retoucher",
    "semantic": "retoucher",
    "reconstruction": "retoucher",
    "structure": "retoucher",
    "palette": "retoucher",
    "fool_image_critic": "retoucher",
    "annotation_critic": "annotation_critic",
    "image_critic": "image_critic",
}


def build(**overrides):
    mag = training.build_mag(magjax.load_config("mag", TINY | overrides), num_classes=1)
    return mag, random_like(jax.eval_shape(lambda: mag.init(jax.random.key(0), 32)))


def batch(has_classes=1):
    """One example. A is all white; its splice is its top quarter, and its object the left half."""
    mask, edge, classes = np.zeros((3, 1, 32, 32), np.uint8)
    mask[:, :8], edge[:, 7:9], classes[:, :, :16] = 1, 1, 1
    known = np.array([has_classes], np.uint8)
    return {
        "spliced": np.full((1, 32, 32, 3), 255, np.uint8),
        "authentic": np.random.default_rng(0).integers(256, size=(1, 32, 32, 3), dtype=np.uint8),
        **{"mask": mask, "edge": edge, "classes": classes, "authentic_classes": 0 * classes},
        **{"has_classes": known, "authentic_has_classes": known, "index": np.array([5], np.uint32)},
    }


@pytest.fixture(scope="module")
def weighted():
    """The terms, and the gradients of any weighted sum of them, from one compilation."""
    mag, params = build(**{"loss.structure": 1.0, "loss.palette": 1.0})

    def objective(params, weights, arrays):
        terms, _ = mag.terms(params, training.splice_batch(arrays, 1), example_keys(0, arrays["index"]))
        return sum(weights[name] * value for name, value in terms.items()), terms

    run = jax.jit(jax.grad(objective, has_aux=True))
    return params, lambda p, chosen, arrays: run(p, {name: float(name in chosen) for name in TRAINS}, arrays)


@pytest.mark.parametrize("term", TRAINS)
def test_each_term_moves_its_own_network_only(weighted, term):
    params, run = weighted
    gradients, _ = run(params, [term], batch())
    moved = {name for name, tree in gradients.items() if any(np.any(leaf) for leaf in jax.tree.leaves(tree))}
    assert moved == {TRAINS[term]}


def test_each_term_by_hand(weighted):
    """With zero kernels, each network gives its last bias everywhere."""
    params, run = weighted
    params = jax.tree.map(np.zeros_like, params)
    params["annotator"]["up2"]["bias"][:] = np.arctanh([0.5, -0.2, 0.6])
    params["retoucher"]["up2"]["bias"][:] = np.arctanh([0.2, 0.2, 0.2, -0.5])
    params["image_critic"]["conv4"]["bias"][:] = 1
    params["annotation_critic"]["conv4"]["bias"][:] = -2
    both_sides = 2 * (0.6 + 0.24 + 0.24)  # |y − 1| + |y + 1| is 2 for each map
    r, g, b = (batch()["authentic"][0] / 127.5 - 1).T
    axes = (0.299 * r + 0.587 * g + 0.114 * b, 0.8), (2 * (r - b), 0), (4 * g - 2 * (r + b), 0)
    wanted = {
        "palette": np.mean([abs(old.mean() - new) + old.std() - 1e-3 for old, new in axes]),
        "on_spliced": both_sides,
        "on_retouched": both_sides,
        "on_authentic": 0.6 * 1.5 + 0.24 * 0.8 + 0.24 * 1.6,
        "fool_annotator": (1.5 + 0.8) / 2,
        "semantic": (0.4 + 1.6) / 2,
        "reconstruction": 0.25 * (1 - 0.2),
        "fool_image_critic": log(1 + exp(-1)),
        "image_critic": (log(1 + exp(-1)) + log(1 + exp(1))) / 2,
        "fool_annotation_critic": log(1 + exp(2)),
        "annotation_critic": (log(1 + exp(2)) + log(1 + exp(-2))) / 2,
    }
    found = jax.tree.map(float, run(params, [], batch())[1])
    assert found.pop("structure") == pytest.approx(0, abs=1e-3)  # two flat pictures
    assert found == pytest.approx(wanted, rel=1e-4)


def test_maps_without_labels_carry_no_loss_and_are_hidden_from_the_critic(weighted):
    params, run = weighted
    gradients, terms = run(params, TRAINS, batch(has_classes=0))
    assert terms["semantic"] == 0
    assert (np.asarray(gradients["annotator"]["up2"]["bias"]) != 0).tolist() == [True, True, False]
    assert not np.any(gradients["annotation_critic"]["conv0"]["kernel"][:, :, 5])


ALONE = {"retoucher.enabled": False, "loss.fool_annotation_critic": 0.0}


def loop_step(mag, params, arrays):
    """The loop's step, whose change of the parameters is minus their gradient."""
    optimiser = Optimiser(optax.sgd(1.0), {})
    step = training.build_step(mag, optimiser, training.splice_batch, seed=0)
    return lambda: step(optimiser.init(params), {}, arrays, None)


def test_a_network_that_is_off_has_no_parameters_and_no_terms():
    mag, params = build(**ALONE, **{"loss.on_authentic": 0.0})
    assert set(params) == {"annotator"}
    assert set(jax.eval_shape(loop_step(mag, params, batch()))[1]) == {"loss_on_spliced"}
    assert not training.needs_authentic(mag)


@pytest.mark.parametrize(
    ("on_spliced", "on_retouched", "weight"), [(0.0, 0.7, 0.7), (1.0, 1.0, 1.0), (0.3, 1.0, 0.3)]
)
def test_without_a_retoucher_the_spliced_images_are_supervised_once(on_spliced, on_retouched, weight):
    weights = {"loss.on_spliced": on_spliced, "loss.on_retouched": on_retouched, "loss.on_authentic": 0.0}
    mag, params = build(**ALONE, **weights, **{"annotator.widths": (2, 2)})
    # With all outputs 0, an empty map's L1 has the slope 1, times the map's weight.
    blank = batch() | {name: np.zeros((1, 32, 32), np.uint8) for name in ("mask", "edge", "classes")}
    state, _ = jax.jit(loop_step(mag, jax.tree.map(np.zeros_like, params), blank))()
    assert_close(state.params["annotator"]["up1"]["bias"], -weight * np.array([0.6, 0.24, 0.24]))


@pytest.mark.parametrize(
    "zeroed", [("on_spliced", "on_retouched"), ("mask", "edge", "image")], ids=["passes", "maps"]
)
def test_weights_that_leave_no_supervision_are_refused(zeroed, refused, tmp_path):
    said = refused("--config=mag_demo", *(f"--config.loss.{key}=0" for key in zeroed), "--workdir", tmp_path)
    assert all(f"--config.loss.{key}" in said for key in zeroed)


@pytest.mark.parametrize(
    ("name", "settings", "classes", "live", "words"),
    [
        ("mag", {}, 0, {"on_spliced", "reconstruction"}, "loss.semantic is off: the data has no class maps"),
        ("mag", {}, 1, {"semantic", "image_critic"}, "loss.semantic × 10,"),
        ("mag_small", {}, 1, {"on_retouched"}, "loss.on_spliced is off: its weight is 0"),
        ("mag_small", {"retoucher.enabled": False}, 1, {"on_spliced"}, "There is no retoucher"),
    ],
)
def test_a_run_lists_the_terms_that_its_step_has(name, settings, classes, live, words, caplog):
    config = magjax.load_config(name, TINY | settings)
    with caplog.at_level(logging.INFO, "magjax"):
        task = training.mag_task(config, Data(None, None, ("car",)[:classes]), training.splice_batch)
    (listing,) = [line for line in caplog.messages if line.startswith("Loss terms")]
    listed = set(re.findall(r"(\w+) ×", listing))
    _, terms = jax.eval_shape(lambda: task.step(task.init(jax.random.key(0), {}), {}, batch(), None))
    assert {f"loss_{term}" for term in listed} == set(terms)
    assert live <= listed and words in caplog.text


@pytest.mark.parametrize(
    ("name", "size", "advice"),
    [
        (
            "mag",
            256,
            "to 512, or give --config.annotator.widths and --config.retoucher.widths at most 8 entries",
        ),
        ("mag_small", 112, "to 96 or 128, or give --config.annotator.widths at most 4 entries"),
        ("mag_small", 99, "to 96 or 128."),
        ("mag_dino", 200, "to 196 or 224."),
        ("mag_dino", 28, "to 56."),
        ("cyclegan", 70, "to 68 or 72."),
    ],
)
def test_a_bad_size_names_the_keys_to_change(name, size, advice, refused, tmp_path):
    said = refused(f"--config={name}", f"--config.data.size={size}", "--workdir", tmp_path)
    assert "--config.data.size must be" in said and advice in said


def test_the_sizes_advised_for_a_teacher_suit_its_student_too(tiny_run):
    config = magjax.load_config("mag_dino", {"data.size": 84, "data.teacher": str(tiny_run)})
    with pytest.raises(magjax.UsageError, match=r"Set it to 56 or 112\.$"):  # multiples of both 8 and 28
        training._teacher(config, training.build_mag(config, 0))


def test_the_defaults_in_the_papers_files_are_those_of_its_config():
    mag = training.build_mag(magjax.load_config("mag"), 10)
    assert dataclasses.asdict(losses.MagLoss()).items() <= dataclasses.asdict(mag.loss).items()
    assert mag.loss == short_runs.ShortRunLoss()
    built = mag.annotator, mag.retoucher, mag.annotation_critic, mag.image_critic
    for network, plain in zip(built, (UNet(12), Retoucher(), PatchGan(), PatchGan()), strict=True):
        fields = {field.name for field in dataclasses.fields(plain)} - {"ops"}
        assert all(getattr(network, field) == getattr(plain, field) for field in fields)


def test_the_papers_step_drops_no_term_in_silence():
    mag, params = build()
    whole, keys = training.splice_batch(batch(), 1), example_keys(0, batch()["index"])
    with pytest.raises(ValueError, match="need B"):
        mag.terms(params, whole._replace(b=None), keys)
    with pytest.raises(ValueError, match="on_spliced"):
        dataclasses.replace(mag, retoucher=None, loss=losses.MagLoss(on_spliced=0)).terms(params, whole, keys)


def test_fork_sends_each_copys_gradient_one_way():
    def objective(p, x):
        first, second = fork(lambda p, x: p * x**2, p, x)
        return 10 * first - second

    assert jax.grad(objective, (0, 1))(2.0, 3.0) == (10 * 9, -2 * 2 * 3)


def test_supervised_losses_by_hand():
    chances = np.array([0.9, 0.6, 0.2, 0.1]).reshape(1, 2, 2, 1)
    raw, targets = np.arctanh(2 * chances - 1), np.array([1.0, -1, -1, -1]).reshape(1, 2, 2, 1)
    negatives = -log(0.4) - log(0.8) - log(0.9)
    assert_close(losses.balanced_l1(raw, targets), 0.2 + (1.2 + 0.4 + 0.2) / 3)
    assert_close(losses.balanced_l1(raw, -np.ones_like(raw)), (1.8 + 1.2 + 0.4 + 0.2) / 4)
    assert_close(short_runs.balanced_cross_entropy(raw, targets), -log(0.9) + negatives / 3)
    assert_close(short_runs.cross_entropy_dice(raw, targets), (-log(0.9) + negatives) / 4 + 1 - 2 * 0.9 / 2.8)


def test_structure_is_one_less_the_mean_correlation_of_windows():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1, 9, 8, 1)).repeat(3, -1)
    y = (x + y) / 2
    windows = (np.lib.stride_tricks.sliding_window_view(z[0, ..., 0], (5, 5)).reshape(-1, 25) for z in (x, y))
    wanted = 1 - np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(*windows, strict=True)])
    assert short_runs.structure_loss(x, y) == pytest.approx(
        wanted, abs=0.005
    )  # less the floor under flat windows
    assert short_runs.structure_loss(x, 0.5 * x + 0.3) == pytest.approx(0, abs=0.01)


def test_only_cross_entropy_moves_the_retoucher_against_a_sure_annotator():
    sure = np.array([6.0])
    forms = {name: short_runs.ShortRunLoss(hiding=name).hiding_loss for name in short_runs.HIDING_LOSSES}
    slopes = {name: jax.grad(loss)(sure).item() for name, loss in forms.items()}
    assert slopes == pytest.approx({"l1": 1 - np.tanh(6) ** 2, "cross_entropy": 2 / (1 + exp(-12))}, abs=1e-6)


def test_a_guided_retoucher_softens_and_recolours_the_splice_alone():
    mag, params = build(**{"retoucher.guided": True})
    params = jax.tree.map(np.zeros_like, params["retoucher"])
    params["up2"]["bias"][:] = np.arctanh(0.25) / 0.3, 0, 0, 100
    image, mask = np.random.default_rng(0).uniform(-0.5, 0.5, (32, 32, 3)).astype("f4"), batch()["mask"]
    retouched = np.asarray(jax.jit(lambda: retouch(mag.retoucher, params, image[None], mask=mask))()[0][0])
    shifted = image + mask[0, ..., None] * np.array([0.1, 0, 0], "f4")
    soft = cv2.GaussianBlur(shifted, (5, 5), 0, borderType=cv2.BORDER_REPLICATE)  # OpenCV's is binomial
    assert_close(retouched[:6], shifted[:6])
    assert_close(retouched[7:9], soft[7:9])
    np.testing.assert_array_equal(retouched[10:], image[10:])


def test_the_papers_recipe():
    config = magjax.load_config("mag")
    assert (config.data.size, config.epochs, config.batch_size) == (512, 400, None)
    assert (config.optimiser.beta1, config.optimiser.beta2) == (0.5, 0.999)
    rate = learning_rate(config.optimiser, 400)
    assert [float(rate(step)) for step in (0, 200, 300, 400)] == pytest.approx([2e-4, 2e-4, 1e-4, 0])


def test_adam_and_the_average_by_hand():
    optimiser = build_optimiser(
        magjax.load_config("mag", {"optimiser.average_decay": 0.99}), 10, ["annotator"]
    )
    state = optimiser.init({"annotator": np.zeros(2, np.float32), "retoucher": np.zeros(1, np.float32)})
    state = optimiser.update(state, {"annotator": np.array([3.0, -0.1]), "retoucher": np.array([7.0])})
    np.testing.assert_allclose(
        state.params["annotator"], [-2e-4, 2e-4], rtol=1e-4
    )  # a first step is ± the rate
    np.testing.assert_allclose(state.weights["annotator"], [-1.8e-4, 1.8e-4], rtol=1e-4)
    np.testing.assert_allclose(state.weights["retoucher"], [-2e-4], rtol=1e-4)


def test_the_image_loss_follows_the_most_suspect_part():
    raw, clean = np.full((1, 24, 24), -2.0, np.float32), -np.ones((1, 24, 24), np.float32)
    assert short_runs.image_cross_entropy(raw, clean) == pytest.approx(log(1 + exp(-4)), rel=1e-5)
    raw[0, :2, :2], spliced = 3, np.where(np.arange(24) < 2, 1, clean)
    logit = (6 * exp(6) - 143 * 4 * exp(-4)) / (exp(6) + 143 * exp(-4))
    assert short_runs.image_cross_entropy(raw, clean) == pytest.approx(log(1 + exp(logit)), rel=1e-5)
    assert short_runs.image_cross_entropy(raw, spliced) == pytest.approx(log(1 + exp(-logit)), rel=1e-4)
