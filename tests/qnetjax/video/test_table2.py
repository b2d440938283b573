"""The parts of benchmarks/table2 on which its figures depend."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import qnetjax
from benchmarks.table2 import ablation, figures, methods, tiled


def test_no_clip_and_no_lent_face_is_on_both_sides(tmp_path):
    for one in range(20):
        real = tmp_path / f"original_sequences/youtube/c23/videos/{one:03}.mp4"
        fake = tmp_path / f"manipulated_sequences/Deepfakes/c23/videos/{one:03}_{19 - one:03}.mp4"
        for path in real, fake:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(path.name)
    train, test = (
        {id for e in side for id in e.path.stem.split("_")} for side in tiled.sides(tmp_path).values()
    )
    assert (len(train), len(test), train & test) == (14, 6, set())


def test_the_figures_equal_scikit_learns_and_resample_whole_people():
    scores, swapped = np.random.default_rng(0).random((12, 2)), np.arange(24).reshape(12, 2) % 4 == 0
    rows = [
        {
            "path": f"x/{index // 6}_{index}.mp4",
            "fake": truth.any(),
            "score": own.max(),
            "tracks": [{"score": s, "swapped": t} for s, t in zip(own, truth, strict=True)],
        }
        for index, (own, truth) in enumerate(zip(scores, swapped, strict=True))
    ]
    found, fake = figures.resampled(rows) / 100, swapped.any(1)
    accuracy, auc = ((scores.max(1) > 0.5) == fake).mean(), roc_auc_score(fake, scores.max(1))
    assert found[0] == pytest.approx(
        [accuracy, auc, average_precision_score(swapped.ravel(), scores.ravel())]
    )
    assert len(np.unique(found.round(6), axis=0)) == 3  # two people can be drawn in three ways


def test_every_row_is_a_config():
    assert len([qnetjax.load_config(name, changes) for name, changes in methods.SMALL.items()]) == 9
    assert all(qnetjax.load_config("ffiw", changes) for changes in ablation.VARIANTS.values())
