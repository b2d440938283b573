import functools
import itertools
import math

import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from forensics_core.layers import from_uint8
from qnetjax.detector import Aggregator, Detector, Logits, detector_loss
from qnetjax.train_detector import BagModel, aggregate, loss_terms, sphere_terms
from qnetjax.video_networks import AGGREGATORS, ENCODERS, PARTS, build_aggregator
from tests.support import assert_close, random_like

X = np.random.default_rng(0).normal(size=(3, 6, 5)).astype(np.float32)
SEEN = np.arange(6) < np.array([[6], [2], [4]])


@functools.cache
def network(kind, without=""):
    aggregator = build_aggregator({"kind": kind, "width": 4, "without": without})
    init, apply = (functools.partial(f, method=aggregate) for f in (aggregator.init, aggregator.apply))
    variables = random_like(jax.eval_shape(init, jax.random.key(0), X, SEEN), scale=0.7)
    return jax.jit(apply), variables


@pytest.mark.parametrize("kind", list(AGGREGATORS))
def test_padding_and_the_order_of_tracks_change_nothing(kind):
    apply, variables = network(kind)
    wanted, places = apply(variables, X, SEEN), np.array([3, 0, 4])
    x, seen = np.random.default_rng(1).normal(0, 50, (5, 9, 5)).astype(np.float32), np.zeros((5, 9), bool)
    seen[places, :6] = SEEN
    x[places, :6] = np.where(SEEN[..., None], X, x[places, :6])
    found = apply(variables, x, seen)
    assert_close(Logits(found.video, found.tracks[places], found.attention[places]), wanted[:3])
    assert np.ptp(wanted.tracks) > 1e-3

    gradients = [
        jax.grad(lambda v, *bag: apply(v, *bag).video)(variables, *bag) for bag in ((x, seen), (X, SEEN))
    ]
    assert_close(*gradients, tolerance=1e-3)


def test_long_term_aggregation_by_a_loop():
    s = X[0]
    weights = np.array([[math.exp(a @ b / 5**0.5) for b in s] for a in s])
    found = Aggregator().apply({}, X[:1], SEEN[:1], method="aggregate_long_term")
    assert_close(found[0], s + weights @ s / weights.sum(1, keepdims=True))


def short_term_by_a_loop(x, p, dilation):
    """One F, for the frames (T, D) of one track."""

    def norm(x, name):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6) * p[name][
            "scale"
        ] + p[name]["bias"]

    h = np.maximum(norm(x, "LayerNorm_1"), 0) @ p["Dense_0"]["kernel"] + p["Dense_0"]["bias"]
    h, out = np.maximum(norm(h, "LayerNorm_0"), 0), np.tile(p["Conv_0"]["bias"], (len(x), 1))
    for t, tap in np.ndindex(len(x), 3):
        if 0 <= (source := t + (tap - 1) * dilation) < len(x):
            out[t] += h[source] @ p["Conv_0"]["kernel"][tap]
    return norm(out, "LayerNorm_2") @ p["Dense_1"]["kernel"] + p["Dense_1"]["bias"]


@pytest.mark.parametrize("without", ["", *PARTS])
def test_the_papers_aggregation_and_its_ablations_by_a_loop(without):
    apply, variables = network("paper", without)
    p, ys = variables["params"], []
    for x in (track[seen] for track, seen in zip(X, SEEN, strict=True)):
        if without == "short_term":
            s = x @ p["projection"]["kernel"] + p["projection"]["bias"]
        else:
            h1 = short_term_by_a_loop(x, p["short_term_0"], 1)
            h2 = short_term_by_a_loop(np.hstack([x, h1]), p["short_term_1"], 2)
            s = short_term_by_a_loop(np.hstack([x, h1, h2]), p["short_term_2"], 4)
        ys.append((s if without == "long_term" else softmax(s @ s.T / 2, 1) @ s + s).max(0))
    y, a = np.array(ys), np.ones(3) / 3
    if without != "attention":
        first, second = jax.tree.leaves(p["attention"])
        a = softmax(np.tanh(y @ first) @ second[:, 0])
    tracks = (y @ p["classifier"]["kernel"] + p["classifier"]["bias"]) @ [-1, 1]
    assert_close(apply(variables, X, SEEN), (a @ tracks, tracks, a))


def test_patches_average_their_probabilities_and_each_has_a_loss():
    apply, variables = network("patches")
    found, labels = apply(variables, X, SEEN), np.float32([1, 0, -1])
    tracks = [expit(track[seen]) for track, seen in zip(X, SEEN, strict=True)]
    assert_close(expit(found.tracks), np.array([track.mean() for track in tracks]))
    batch = {"label": np.float32([1]), "track_labels": labels[None], "seen": SEEN[None]}
    loss = loss_terms(jax.tree.map(lambda x: x[None], found), batch, patches=X[None])["track"]
    assert loss == pytest.approx(-(np.log(tracks[0]).mean() + np.log(1 - tracks[1]).mean()) / 2, rel=1e-5)


def test_plain_is_the_mean_over_frames_and_the_maximum_over_tracks():
    apply, variables = network("plain")
    layer = variables["params"]["classifier"]
    frames = (X @ layer["kernel"] + layer["bias"]) @ [-1, 1]
    assert apply(variables, X, SEEN).video == pytest.approx(max(frames.mean(1, where=SEEN)), abs=1e-5)


def test_losses_by_hand():
    verdict = Logits(np.log([3.0]), np.log([[3.0, 1, 99]]), np.array([[0.5, 0.5, 0]]))
    terms = loss_terms(verdict, {"label": np.float32([1]), "track_labels": np.float32([[0, 1, -1]])})
    assert_close(terms, {"video": math.log(4 / 3), "track": math.log(8) / 2, "entropy": math.log(2)})
    assert detector_loss(verdict, np.ones(1))[0] == pytest.approx(math.log(4 / 3) + 0.001 * math.log(2))


def test_the_papers_detector_takes_a_runs_weights_and_gives_its_logits():
    encoder, aggregator = ENCODERS["mesonet"](), build_aggregator({"kind": "paper", "width": 4})
    model = BagModel(encoder, aggregator)
    faces = np.random.default_rng(0).integers(256, size=(2, 3, 6, 32, 32, 3), dtype=np.uint8)
    seen = np.stack([SEEN, SEEN[::-1]])
    weights = random_like(jax.eval_shape(model.init, jax.random.key(0), {}, {"faces": faces[0]}))
    wanted = jax.jit(model.predict)(weights, {}, {"faces": faces, "seen": seen})
    detector = Detector(encoder, Aggregator(width=4))
    assert_close(jax.jit(detector.apply)({"params": weights}, from_uint8(faces), seen), wanted)
    assert np.ptp(wanted.tracks) > 1e-3


def test_mesonet_has_the_published_layers():
    shapes = jax.eval_shape(
        ENCODERS["mesonet"]().init, jax.random.key(0), np.zeros((1, 256, 256, 3), np.float32)
    )
    published, last_layer = 27_977, 17
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == published - last_layer


def test_alignment_and_uniformity_equal_their_sums_over_pairs():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(2, 3, 2, 5)), np.array([[0, 1, -1], [0, 1, -1]], np.float32)
    seen = np.ones((2, 3, 2), bool)
    seen[0, 0, 1] = seen[1, 2] = False
    tracks = [(x[b, k][seen[b, k]].mean(0), labels[b, k]) for b, k in np.argwhere(seen.any(2))]
    pairs = [
        (np.square(a / np.linalg.norm(a) - b / np.linalg.norm(b)).sum(), one == other >= 0)
        for (a, one), (b, other) in itertools.combinations(tracks, 2)
    ]
    found = sphere_terms(x, {"seen": seen, "track_labels": labels})
    assert found["alignment"] == pytest.approx(np.mean([d for d, alike in pairs if alike]), 1e-4)
    assert found["uniformity"] == pytest.approx(np.log(np.mean([np.exp(-2 * d) for d, _ in pairs])), 1e-4)
    assert sphere_terms(x[:1, :1], {"seen": seen[:1, :1], "track_labels": labels[:1, :1]}) == {
        "alignment": 0,
        "uniformity": 0,
    }
