"""Known answers for the video detector's three parts, and for the baselines that see motion."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.random import Generator

from benchmarks.known_answers import Row
from forensics_core import devices
from forensics_core.config import load_config
from forensics_core.metrics import Ranking
from forensics_core.optimisers import Arrays, build_optimiser
from qnetjax.detector import Logits
from qnetjax.train_detector import BagModel, train_step
from qnetjax.video_networks import build_aggregator, build_encoder

Videos = Callable[[np.ndarray, Generator], Arrays]  # It makes a bag for each of these labels.
_FEATURES, _SIDE, _TEST_BAGS = 8, 32, 256
_SMALL = {
    "batch_size": 16,
    "aggregator.width": 16,
    "optimiser.learning_rate": 3e-3,
    "optimiser.decay_from": 0.5,
}
_ON_PIXELS = {"batch_size": 8, "num_steps": 120, "encoder.imagenet": False, "encoder.narrowing": 16}
# Optimising the code of these tiny networks would take longer than running it.
_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def trained(videos: Videos, name: str, settings: Mapping[str, Any], seed: int) -> tuple[Logits, Arrays]:
    """Trains a config on fresh bags, and returns its logits on further ones, with those bags."""
    config, rng = load_config(name, {**_SMALL, **settings, "seed": seed}), np.random.default_rng(seed)
    config.micro_batch_size = size = config.batch_size

    def batch(number: int) -> Arrays:
        labels = np.arange(size, dtype=np.float32) % 2
        made = videos(labels, rng)
        usual = {"seen": np.ones(made["faces"].shape[:3], bool), "track_labels": labels[:, None]}
        return usual | made | {"label": labels, "index": np.arange(size, dtype=np.uint32) + number * size}

    example = {"faces": batch(0)["faces"][0]}
    encoder = build_encoder(config.encoder) if example["faces"].dtype == np.uint8 else None
    model = BagModel(encoder, build_aggregator(config.aggregator))
    optimiser = build_optimiser(config, config.num_steps)
    state = _jit(lambda key: optimiser.init(model.init(key, {}, example)))(jax.random.key(seed))
    step = _jit(devices.on_one_device(functools.partial(train_step, model, optimiser, config)))
    for number in range(config.num_steps):
        state, _ = step(state, {}, batch(number))
    predict, tests = _jit(model.predict), [batch(0) for _ in range(_TEST_BAGS // size)]
    found = [(predict(state.weights, {}, bags), bags) for bags in tests]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *found)


def auc(videos: Videos, name: str, settings: Mapping[str, Any], seed: int) -> float:
    """Returns the AUC of the videos' scores after `trained`."""
    logits, bags = trained(videos, name, settings, seed)
    return Ranking.of(np.asarray(logits.video), bags["label"] > 0).auc()


def _light(fake: np.ndarray, rng: Generator) -> np.ndarray:
    """Returns the light on 8 frames, (B, 1, 8). It fades, and a fake has the same frames shuffled."""
    order = np.where(fake[:, None], [0, 4, 1, 5, 2, 6, 3, 7], np.arange(8))
    return (rng.choice([-1, 1], (len(fake), 1)) * np.linspace(-1, 1, 8)[order])[:, None]


def flickering_features(fake: np.ndarray, rng: Generator) -> Arrays:
    """Makes bags of one track, whose first feature is the light."""
    faces = rng.normal(0, 0.25, (len(fake), 1, 1, _FEATURES)).repeat(8, 2)
    faces[..., 0] += _light(fake, rng)
    return {"faces": faces.astype(np.float32)}


def flickering_pixels(fake: np.ndarray, rng: Generator) -> Arrays:
    """Makes bags of one track, which shows a random pattern under that light."""
    pattern = rng.uniform(80, 176, (len(fake), 1, 1, 4, 4, 3)).repeat(_SIDE // 4, 3).repeat(_SIDE // 4, 4)
    return {"faces": (pattern + 60 * _light(fake, rng)[..., None, None, None]).astype(np.uint8)}


def short_term(seed: int) -> list[Row]:
    """Every frame is real, and only the fake flickers. Only the short-term blocks see their order."""
    steps = {"num_steps": 150}
    found, without = (
        auc(flickering_features, "ffiw", steps | {"aggregator.without": part}, seed)
        for part in ("", "short_term")
    )
    return [Row("short term", "AUC", found, 0.95, without, 0.6)]


def c3d(seed: int) -> list[Row]:
    """The same flicker in pixels, against MesoNet, which sees each frame alone."""
    settings = _ON_PIXELS | {"optimiser.learning_rate": 1e-3}
    found, without = (auc(flickering_pixels, name, settings, seed) for name in ("c3d", "mesonet"))
    return [Row("C3D, against MesoNet", "AUC", found, 0.95, without, 0.6)]


def i3d(seed: int) -> list[Row]:
    """The same, against Xception. Both are cut after their first block."""
    settings = _ON_PIXELS | {"encoder.blocks": 1}
    found, without = (auc(flickering_pixels, name, settings, seed) for name in ("i3d", "xception"))
    return [Row("I3D, against Xception", "AUC", found, 0.95, without, 0.6)]


def distant_changes(fake: np.ndarray, rng: Generator) -> Arrays:
    """Makes bags of one face that is in view six times, 8 frames apart, and has one of two looks each time.

    A real face changes its look only once, as under a passing shadow, and a fake does so half of the time. No
    frame has a neighbour to compare with, and a maximum over time finds both looks in every track.
    """
    other = rng.permuted(np.arange(6) < np.where(fake, 3, 1)[:, None], axis=1)
    faces = rng.normal(0, 0.25, (len(fake), 1, 1, _FEATURES)).repeat(41, 2)
    faces[:, 0, ::8, 0] += 2 * other - 1
    return {
        "faces": faces.astype(np.float32),
        "seen": np.broadcast_to(np.arange(41) % 8 == 0, faces.shape[:3]),
    }


def long_term(seed: int) -> list[Row]:
    """The fake changes between distant frames only."""
    steps = {"num_steps": 150}
    found, without = (
        auc(distant_changes, "ffiw", steps | {"aggregator.without": part}, seed) for part in ("", "long_term")
    )
    return [Row("long term", "AUC", found, 0.9, without, 0.6)]


def one_in_six(fake: np.ndarray, rng: Generator) -> Arrays:
    """Makes bags of six people. In a fake, one of them has a raised first feature."""
    swapped = (np.arange(6) == rng.integers(6, size=(len(fake), 1))) * fake[:, None]
    faces = rng.normal(size=(len(fake), 6, 2, _FEATURES))
    faces[..., 0] = 0.3 * faces[..., 0] + 2 * swapped[..., None]
    return {"faces": faces.astype(np.float32), "track_labels": swapped.astype(np.float32)}


def attention(seed: int) -> list[Row]:
    """One track in six is fake, and the loss reads the videos' labels only.

    The tracks' own scores have no bar without attention, since a mean over tracks can learn those too.
    """
    by_attention, by_score = [], []
    for part in "", "attention":
        logits, bags = trained(one_in_six, "ffiw", {"num_steps": 150, "aggregator.without": part}, seed)
        fake, swapped = bags["label"] > 0, bags["track_labels"].argmax(1)
        by_attention.append(float((logits.attention.argmax(1) == swapped)[fake].mean()))
        by_score.append(float((logits.tracks.argmax(1) == swapped)[fake].mean()))
    return [
        Row("attention", "ranked first by attention", by_attention[0], 0.9, by_attention[1], 0.3),
        Row("attention", "ranked first by score", by_score[0], 0.9, by_score[1]),
    ]


TASKS = {task.__name__: task for task in (short_term, c3d, i3d, long_term, attention)}
