"""Aggregations on one frozen encoder, whose features are computed once."""

import io
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.special import expit

import qnetjax
from benchmarks.table2.figures import TITLES, cells, markdown, resampled
from forensics_base.locations import write_atomically
from forensics_base.progress import progress
from forensics_core import networks
from forensics_core.optimisers import Arrays, TrainState, build_optimiser
from input_pipeline.faces.tracks import with_faces
from input_pipeline.sources import Source, open_source
from qnetjax import video_data
from qnetjax.detector import Logits
from qnetjax.train_detector import BagModel, train_step
from qnetjax.video_model import read_model
from qnetjax.video_networks import build_aggregator, build_encoder, compile_encoder

_FRAMES, _COMPONENTS, _SEEDS = 4, 128, 3
_SHARED = {
    "num_steps": 300,
    "batch_size": 16,
    "micro_batch_size": 16,
    "aggregator.width": 32,
    "optimiser.learning_rate": 1e-3,
}
_FACES = {"loss.video": 0.0, "loss.track": 1.0, "loss.entropy": 0.0}
PAPER = "the paper's"
VARIANTS: dict[str, dict[str, Any]] = {
    PAPER: {},
    "without short term": {"aggregator.without": "short_term"},
    "without long term": {"aggregator.without": "long_term"},
    "without attention": {"aggregator.without": "attention"},
    "after S-MIL": {"aggregator.kind": "smil", "loss.entropy": 0.0},
    "face labels, mean over frames": _FACES | {"aggregator.kind": "plain"},
    "the paper's, Adam 1e-4": {"optimiser.learning_rate": 1e-4},
    "the paper's, entropy 0.1": {"loss.entropy": 0.1},
    "the paper's, width 8": {"aggregator.width": 8},
}


def table(out: Path, model: str) -> str:
    """Returns the table. `model` gives the encoder, and must not have trained on FaceForensics++."""
    folder = out / "ablation" / Path(model).name
    training, test = (features(out, side, model, folder / f"{side}.npz") for side in ("train", "test"))
    _project(training, test)
    rows, runs = {}, {}
    for name, changes in progress(VARIANTS.items(), len(VARIANTS), "Aggregating", "variant"):
        if not (path := folder / f"{name}.npz").exists():
            _save(path, {"figures": trained(changes, training, test)})
        runs[name] = np.load(path)["figures"]
        gap = cells((runs[name] - runs[PAPER]).mean(0), "+")[1:] if name != PAPER else ["", ""]
        rows[name] = [
            *cells(runs[name].mean(0)),
            ", ".join(f"{auc:.1f}" for auc in runs[name][:, 0, 1]),
            *gap,
        ]
    return markdown(
        ["aggregation", *TITLES, "AUC by seed", "AUC less the paper's", "mAP less the paper's"], rows
    )


def features(out: Path, side: str, model: str, path: Path) -> Arrays:
    """Returns each video as a padded bag that holds all of its tracks."""
    if not path.exists():
        videos = open_source(Source("folders", out / side, "video", data_dir=out))
        counts = {item.name: len(found.labels) for item, found in with_faces(videos)}
        saved = read_model(model)
        encoder = build_encoder(saved.config["encoder"])
        variables = networks.variables_of(saved.weights, "encoder", networks.frozen_variables(encoder))
        encode = compile_encoder(encoder, variables, _FRAMES)
        shape = video_data.BagShape(saved.config["data"]["size"], max(counts.values()), _FRAMES, False)
        bags = video_data.from_videos(videos, shape)

        def make(item: int, rng: np.random.Generator) -> video_data.Bag:
            bag = bags.make(item, rng)
            return bag._replace(tracks=list(map(encode, bag.tracks)))

        examples = video_data.padded(video_data.Bags(bags.count, make), shape)
        made = [examples.draw(i, 0, i) for i in progress(range(bags.count), bags.count, f"Encoding {side}")]
        _save(path, jax.tree.map(lambda *x: np.stack(x), *made) | {"path": np.array(list(counts))})
    return dict(np.load(path))


def _project(training: Arrays, test: Arrays) -> None:
    """Projects the features onto the training tracks' first principal components, so steps are cheap."""
    tracks = training["faces"].mean(2)[training["seen"].any(2)]
    centre = tracks.mean(0)
    axes = np.linalg.svd(tracks - centre, full_matrices=False)[2][:_COMPONENTS].T
    for side in training, test:
        side["faces"] = (side["faces"] - centre) @ axes / ((tracks - centre) @ axes).std()


def trained(changes: dict[str, Any], training: Arrays, test: Arrays) -> np.ndarray:
    """Trains with each seed, and returns its `resampled` figures. All seeds share one compilation."""
    config = qnetjax.load_config("ffiw", _SHARED | changes)
    detector = BagModel(None, build_aggregator(config.aggregator))
    optimiser = build_optimiser(config, config.num_steps)

    @jax.jit
    def run(key: jax.Array, order: jax.Array, training: Arrays, test: Arrays) -> Logits:
        def step(state: TrainState, chosen: jax.Array) -> tuple[TrainState, Any]:
            batch = jax.tree.map(lambda x: x[chosen], training)
            return train_step(detector, optimiser, config, state, {}, batch, None)

        start = optimiser.init(detector.init(key, {}, {"faces": training["faces"][0]}))
        return detector.predict(jax.lax.scan(step, start, order)[0].weights, {}, test)

    figures, arrays = [], [{key: side[key] for key in side.keys() - {"path"}} for side in (training, test)]
    for seed in range(_SEEDS):
        order = np.random.default_rng(seed).integers(
            len(training["label"]), size=(config.num_steps, config.batch_size)
        )
        videos, tracks = (expit(np.asarray(x, float)) for x in run(jax.random.key(seed), order, *arrays)[:2])
        rows = [
            {
                "path": path,
                "fake": fake,
                "score": score,
                "tracks": [
                    {"score": s, "swapped": label} for s, label in zip(own, labels, strict=True) if label >= 0
                ],
            }
            for path, fake, score, own, labels in zip(
                test["path"], test["label"], videos, tracks, test["track_labels"], strict=True
            )
        ]
        figures.append(resampled(rows))
    return np.array(figures)


def _save(path: Path, arrays: Arrays) -> None:
    np.savez(content := io.BytesIO(), **arrays)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())
