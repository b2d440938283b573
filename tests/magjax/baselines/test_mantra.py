import jax
import numpy as np
import pytest
from scipy import ndimage

import magjax
from forensics_core.config import load_config
from input_pipeline.batches import stream
from input_pipeline.splices.baselines import MANIPULATIONS, Staged, forged, manipulated
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.cutouts import sample_photos
from magjax.annotators import build_annotator
from magjax.baselines import mantra
from magjax.baselines.tasks import MantraStages
from magjax.main import main
from tests.magjax.baselines.tiny import TINY_MANTRA
from tests.support import assert_close, logged, photo, random_like

KEY = jax.random.key(0)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def correlate(x, kernel, mode):
    """Of (H, W, C) with (K, K, C, O). SciPy's "reflect" repeats the border pixel."""
    maps = [
        sum(ndimage.correlate(x[..., c], kernel[..., c, o], mode=mode) for c in range(x.shape[-1]))
        for o in range(kernel.shape[-1])
    ]
    return np.dstack(maps)


def plain_z_scores(x, windows):
    def mean(y, z, reach):
        return x[max(y - reach, 0) : y + reach + 1, max(z - reach, 0) : z + reach + 1].mean((0, 1))

    means = [[mean(y, z, size // 2) for y, z in np.ndindex(x.shape[:2])] for size in (*windows, 999)]
    return [np.abs(x - np.reshape(each, x.shape)) / x.std((0, 1)) for each in means]


def plain_lstm(sequence, kernel, bias):
    inputs = sequence[0].shape[-1]
    h = c = np.zeros((*sequence[0].shape[:2], len(bias) // 4))
    for x in sequence:
        z = correlate(x, kernel[:, :, :inputs], "constant") + correlate(h, kernel[:, :, inputs:], "constant")
        i, f, g, o = np.split(z + bias, 4, -1)
        i, f, o = (np.interp(gate, (-2.5, 2.5), (0, 1)) for gate in (i, f + 1, o))
        c = f * c + i * np.tanh(g)
        h = o * np.tanh(c)
    return h


def test_published_size():
    network = build_annotator(load_config("mantra").annotator, 0)
    params = jax.eval_shape(network.init, KEY, np.zeros((1, 4, 4, 3)))["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params["traces"])) == 3_675_181
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 3_675_181 + 16_384 + 112_928 + 393


def test_srm_residuals_are_the_known_three_on_each_colour():
    square = [
        [-1, 2, -2, 2, -1],
        [2, -6, 8, -6, 2],
        [-2, 8, -12, 8, -2],
        [2, -6, 8, -6, 2],
        [-1, 2, -2, 2, -1],
    ]
    small, line = np.pad([[-1, 2, -1], [2, -4, 2], [-1, 2, -1]], 1), np.pad([[1, -2, 1]], ((2, 2), (1, 1)))
    wanted = np.zeros((5, 5, 3, 9))
    for output in range(9):
        wanted[:, :, output % 3, output] = (small / 4, np.array(square) / 12, line / 2)[output // 3]
    assert_close(mantra.srm_kernels(), wanted)


def test_window_means_and_z_scores_stop_at_the_border():
    x = normal(2, 6, 9, 3)
    found = jax.jit(lambda x: mantra.z_scores(x, (3, 7, 31)))(x)
    assert_close(np.stack(found, 1), np.array([plain_z_scores(each, (3, 7, 31)) for each in x]))


def test_the_whole_network_equals_its_plain_form():
    network = mantra.Mantra(
        1, trace_widths=(5, 4), anomaly_width=3, windows=(3,), lstm_width=2, head_kernel=3
    )
    image = normal(7, 9, 3) / 10
    p = random_like(jax.eval_shape(network.init, KEY, image[None])["params"])
    stats = {"norm": {"mean": normal(3), "var": np.full(3, 0.5, np.float32)}}
    traces, bayar = p["traces"], p["traces"]["bayar"].copy()
    bayar[2, 2] = 0
    bayar += (1 - bayar.sum((0, 1))) / 24
    bayar[2, 2] = -1
    assert np.allclose(bayar.sum((0, 1)), 0, atol=1e-5)
    x = correlate(
        image, np.concatenate([traces["free"], 10 * mantra.srm_kernels(), 10 * bayar], -1), "reflect"
    )
    for layer in range(2):
        x = correlate(x.clip(0), traces[f"kernel{layer}"], "reflect") + traces[f"bias{layer}"]
    features = x / np.linalg.norm(x, axis=-1, keepdims=True)
    projected = features @ (p["projection"] / np.linalg.norm(p["projection"], axis=0))
    x = plain_lstm(plain_z_scores(projected, (3,)), **p["lstm"]["gates"])
    logits = correlate(x, p["decision"]["kernel"], "constant") + p["decision"]["bias"]

    def run(variables):
        trained = network.apply(variables, image[None], True, mutable="batch_stats")[1]["batch_stats"]
        seen = network.apply(variables, image[None], method="features")
        return seen[0], 2 * network.apply(variables, image[None])[0], trained["norm"]["mean"]

    # Z-scores hide the kernels' lengths, which show only in the batch statistics.
    moved = 0.99 * stats["norm"]["mean"] + 0.01 * projected.mean((0, 1))
    assert_close(jax.jit(run)({"params": p, "batch_stats": stats}), (features, logits, moved))


def test_each_stage_moves_the_features_and_its_own_head():
    stages = MantraStages(
        build_annotator(load_config("mantra", TINY_MANTRA).annotator, 0), "balanced_cross_entropy"
    )
    weights = random_like(jax.eval_shape(lambda: stages.init(KEY, 8)))
    batch = {"spliced": photo()[None, 99:115, 99:115], "mask": np.tri(16, dtype=np.uint8)[None]}

    def total(weights, kind):
        terms, _ = stages.terms(
            weights, batch | {"manipulation": kind[None], "index": np.zeros(1, np.uint32)}
        )
        return sum(terms.values()), terms

    gradient = jax.jit(jax.grad(total, has_aux=True))
    for kind, term, head in (
        (3, "manipulation", {"classifier"}),
        (-1, "forgery", {"projection", "lstm", "decision"}),
    ):
        found, terms = gradient(weights, np.int32(kind))
        parts = found.pop("annotator") | found
        assert {name for name in parts if any(map(np.any, jax.tree.leaves(parts[name])))} == {"traces", *head}
        assert [name for name, value in terms.items() if value] == [f"loss_{term}"]


def test_examples_change_stage_and_manipulations_differ():
    patch, rng = photo()[100:132, 200:232].copy(), np.random.default_rng(0)
    changed = [change(patch, rng) for change in MANIPULATIONS.values()]
    assert {(each.shape, each.dtype) for each in changed} == {(patch.shape, patch.dtype)}
    assert len({each.tobytes() for each in changed}) == len(MANIPULATIONS)
    sources = sample_photos()[:2]
    second = forged(Composer(sources), 32, enhanced_share=0.5)
    examples = stream(Staged(2, second.make, first=manipulated(sources, 32), switch=3), seed=0)[:8]
    assert [(e["manipulation"] >= 0, e["mask"].any()) for e in examples] == [(1, 0)] * 3 + [(0, 1)] * 5


def test_one_run_has_both_stages_and_its_export_detects(tmp_path):
    magjax.train(load_config("mantra", TINY_MANTRA), tmp_path / "run")
    first, second = logged(tmp_path / "run")
    assert first["loss_manipulation"] > first["loss_forgery"] == 0 and "validation_accuracy" in first
    assert second["loss_forgery"] > second["loss_manipulation"] == 0 and "validation_ap" in second
    magjax.export(tmp_path / "run", tmp_path / "model")
    found = magjax.load_model(tmp_path / "model")(photo()[:51, :47])
    assert found.map.shape == (51, 47) and found.map.std() > 0


@pytest.mark.parametrize("flag", ["data.size=16", "annotator.windows=4", "annotator.pool=0"])
def test_refusals(flag, refused, tmp_path):
    assert flag.split("=")[0] in refused("--config=mantra", f"--config.{flag}", f"--workdir={tmp_path}")


def test_without_photos_it_names_the_key_and_offers_the_samples(tmp_path, capsys):
    assert main(["--config=mantra", f"--workdir={tmp_path}"]) == 2
    said = capsys.readouterr().err
    assert "--config.data.photos" in said and "--config.data.samples=true" in said.splitlines()[-1]
