import functools
import math

import jax
import numpy as np
import pytest

from qnetjax.video.aggregators import AGGREGATORS, Logits, aggregate
from qnetjax.video.aggregators.paper import long_term
from qnetjax.video.encoders import ENCODERS
from qnetjax.video.step import loss_terms
from tests.support import assert_close, random_like

X = np.random.default_rng(0).normal(size=(3, 6, 5)).astype(np.float32)
SEEN = np.arange(6) < np.array([[6], [2], [4]])


@functools.cache
def network(kind):
    aggregator = AGGREGATORS[kind](4)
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
    assert_close(Logits(found.video, found.tracks[places], found.attention[places]), wanted)
    assert np.ptp(wanted.tracks) > 1e-3

    gradients = [
        jax.grad(lambda v, *bag: apply(v, *bag).video)(variables, *bag) for bag in ((x, seen), (X, SEEN))
    ]
    assert_close(*gradients, tolerance=1e-3)


def test_long_term_aggregation_by_a_loop():
    s = X[0]
    weights = np.array([[math.exp(a @ b / 5**0.5) for b in s] for a in s])
    assert_close(long_term(X[:1], SEEN[:1])[0], s + weights @ s / weights.sum(1, keepdims=True))


def test_plain_is_the_mean_over_frames_and_the_maximum_over_tracks():
    apply, variables = network("plain")
    layer = variables["params"]["classifier"]
    frames = (X @ layer["kernel"] + layer["bias"]) @ [-1, 1]
    assert apply(variables, X, SEEN).video == pytest.approx(max(frames.mean(1, where=SEEN)), abs=1e-5)


def test_losses_by_hand():
    verdict = Logits(np.log([3.0]), np.log([[3.0, 1, 99]]), np.array([[0.5, 0.5, 0]]))
    terms = loss_terms(verdict, {"label": np.float32([1]), "track_labels": np.float32([[0, 1, -1]])})
    assert_close(terms, {"video": math.log(4 / 3), "track": math.log(8) / 2, "entropy": math.log(2)})


def test_mesonet_has_the_published_layers():
    shapes = jax.eval_shape(
        ENCODERS["mesonet"]().init, jax.random.key(0), np.zeros((1, 256, 256, 3), np.float32)
    )
    published, last_layer = 27_977, 17
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == published - last_layer
