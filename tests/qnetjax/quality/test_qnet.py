import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import qnetjax
from forensics_core.fast_cpu import CpuOps
from forensics_core.optimisers import build_optimiser
from input_pipeline.faces.crops import crop
from input_pipeline.faces.generated import PORTRAIT_FACE
from input_pipeline.faces.self_blends import crude_blend
from qnetjax.main import main
from qnetjax.qnet import QNet, alpha_schedule, qnet_loss, reverse_gradient
from qnetjax.quality_model import Dinov2Neck, build_qnet
from qnetjax.train_qnet import ranking_loss, train_step
from tests.support import assert_close, logged, photo, random_like

SMALL = QNet(Dinov2Neck(8), domains=3, head_width=8)
BATCH = {
    "inputs": np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32),
    "label": np.array([0, 0.9, 0.3, 0.45, 0.6, 0.1], np.float32),
    "domain": np.array([0, 1, 2, 0, -1, 2], np.int32),
}
PARAMS = random_like(jax.eval_shape(SMALL.init, jax.random.key(0), BATCH["inputs"])["params"])


def loss_and_terms(params, alpha):
    prediction = SMALL.apply({"params": params}, BATCH["inputs"], alpha)
    return qnet_loss(prediction, BATCH["label"], BATCH["domain"], domain_weight=0.5)


def test_the_papers_network_has_its_shapes_and_parameter_count():
    images = jax.ShapeDtypeStruct((2, 224, 224, 3), jnp.uint8)
    found, variables = jax.eval_shape(
        build_qnet(qnetjax.load_config("qnet").qnet, 3).init_with_output, jax.random.key(0), images
    )
    counts = {key: sum(x.size for x in jax.tree.leaves(tree)) for key, tree in variables["params"].items()}
    hidden = 513 * 1024 + 1025 * 1024
    assert counts == {"vgg16": 14_714_688, "score": hidden + 1025 * 2, "domain": hidden + 1025 * 3}
    assert [part.shape for part in found] == [(2,), (2, 3), (2, 512)]


def test_a_built_network_has_the_devices_operations():
    assert build_qnet(qnetjax.load_config("qnet").qnet, 3, "bfloat16").backbone.ops == CpuOps("bfloat16")


def test_the_papers_config_is_the_papers_recipe():
    config = qnetjax.load_config("qnet")
    assert (config.batch_size, config.data.size, config.threshold) == (128, 224, 0.6)
    assert config.qnet.to_dict() == {"backbone": "vgg16", "imagenet": True, "head_width": 1024, "blocks": 12}
    optimiser = build_optimiser(config, 2)
    state = optimiser.init({"qnet": jnp.zeros(())})
    for _ in range(2):
        state = optimiser.update(state, {"qnet": jnp.ones(())})
    assert state.params["qnet"] == pytest.approx(-1e-4 * (1 + 1.9))


@pytest.mark.parametrize(("progress", "alpha"), [(0, 0), (0.1, 0.462117), (0.5, 0.986614), (1, 0.999909)])
def test_alpha_schedule(progress, alpha):
    assert alpha_schedule(progress) == pytest.approx(alpha, abs=1e-6)


def test_reversal_scales_the_backbones_gradient_and_leaves_the_heads(monkeypatch):
    def gradient():
        return jax.grad(lambda params: loss_and_terms(params, 0.7)[1]["domain"])(PARAMS)

    assert reverse_gradient(jnp.array(3.0), 0.7) == 3
    turned = gradient()
    monkeypatch.setattr("qnetjax.qnet.reverse_gradient", lambda x, alpha: x)
    plain = gradient()
    assert np.abs(plain["neck"]["kernel"]).max() > 1e-4
    assert_close(turned["neck"], jax.tree.map(lambda g: -0.7 * g, plain["neck"]))
    assert_close(turned["domain"], plain["domain"])
    assert not any(leaf.any() for leaf in jax.tree.leaves(turned["score"]))


def test_losses_by_hand():
    params = jax.tree.map(np.zeros_like, PARAMS)
    params["score"]["fc3"]["bias"] = np.log([1, 3], dtype=np.float32)  # every score is 0.75
    loss, terms = loss_and_terms(params, 1.0)
    assert terms["score"] == pytest.approx((0.75 + 0.15 + 0.45 + 0.3 + 0.15 + 0.65) / 6)
    assert terms["domain"] == pytest.approx(5 / 6 * math.log(3))
    assert loss == pytest.approx(terms["score"] + terms["domain"] / 2)


def run_steps(micro_batch_size):
    config = qnetjax.load_config(
        "qnet", {"optimiser.learning_rate": 0.1, "micro_batch_size": micro_batch_size}
    )
    optimiser, traces = build_optimiser(config, 10), []

    @jax.jit
    def step(state):
        traces.append(1)
        return train_step(SMALL, optimiser, config, 10, state, {}, BATCH, None)

    state = optimiser.init({"qnet": PARAMS})
    for _ in range(3):
        state, losses = step(state)
    return state.params, losses, len(traces)


@pytest.mark.parametrize("micro_batch_size", [1, 4])
def test_accumulation_changes_nothing_and_alpha_does_not_recompile(micro_batch_size):
    params, losses, traces = run_steps(micro_batch_size)
    assert_close((params, losses), run_steps(6)[:2])
    assert traces == 1
    assert losses["alpha"] == pytest.approx(math.tanh(1))


def test_a_run_by_epochs_and_a_shorter_one_both_pass_through_the_schedule(qnet_flags, qnet_run, tmp_path):
    """At the start of epoch n of N, α is the supplement's, which is tanh(5n/N)."""
    examples = json.loads((qnet_run / "config.json").read_text())["examples"]
    changes = {"num_steps": None, "epochs": 5, "batch_size": examples // 2, "checkpoint_every": 10}
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    assert examples % 2 == 0 and main([*qnet_flags, *flags, f"--workdir={tmp_path}"]) == 0
    by_epochs, short = ([line["alpha"] for line in logged(run)] for run in (tmp_path, qnet_run))
    assert by_epochs[::2] == pytest.approx(np.tanh(np.arange(5)), abs=1e-6)
    assert short == pytest.approx(np.tanh(5 * np.arange(4) / 4), abs=1e-6)


def test_the_ranking_loss_is_the_weighted_mean_over_pairs_of_one_run():
    quality, labels, runs = np.array([0.2, 0.5, 0.4, 0.9]), np.array([0, 0.3, 0.9, 0]), np.array([0, 0, 0, 1])
    pairs = [(0.3, 0.5 - 0.2), (0.9, 0.4 - 0.2), (0.6, 0.4 - 0.5)]  # the labels' gap, and the scores'
    wanted = sum(weight * math.log(1 + math.exp(-10 * gap)) for weight, gap in pairs) / 1.8
    assert ranking_loss(quality, labels, runs) == pytest.approx(wanted, rel=1e-4)
    assert ranking_loss(quality, labels, np.arange(4)) == 0


def test_a_blend_with_a_lower_label_is_further_from_its_face():
    face = crop(photo(), PORTRAIT_FACE)
    blends = (crude_blend(face.pixels, face.frame, x, np.random.default_rng(0)) for x in (0, 0.3, 1))
    none, mild, crude = (np.abs(each.astype(int) - face.pixels).mean() for each in blends)
    assert none < 0.2 < mild < crude
