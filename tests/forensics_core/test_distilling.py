"""`data.teacher`, for splices and for faces."""

import jax
import numpy as np
import pytest
from scipy.special import expit, rel_entr

import magjax
import qnetjax
from forensics_base.errors import UsageError
from magjax.short_runs import teacher_loss
from qnetjax.video_model import read_model
from tests.qnetjax.video.conftest import TINY_VIDEO, squares, video_flags, video_run, videos  # noqa: F401
from tests.support import TINY, logged

# ruff: noqa: F811

ALONE = {"retoucher.enabled": False, "loss.fool_annotation_critic": 0.0, "loss.on_authentic": 0.0}


def test_the_teachers_term_is_the_divergence_of_the_mask_and_the_edge():
    own, theirs = np.random.default_rng(0).normal(size=(2, 1, 4, 4, 3))
    p, q = expit(2 * theirs[..., :2]), expit(2 * own[..., :2])
    assert teacher_loss(own, theirs) == pytest.approx((rel_entr(p, q) + rel_entr(1 - p, 1 - q)).mean(), 1e-5)


def test_a_student_comes_to_give_its_teachers_map(tiny_run, tmp_path):
    settings = {
        "num_steps": 40,
        "checkpoint_every": 40,
        "validate_every": 40,
        "optimiser.learning_rate": 0.01,
    }
    settings |= {"data.teacher": tiny_run, "loss.on_spliced": 1e-6, "seed": 1, "false_alarms": 0.0}
    magjax.train(magjax.load_config("mag", TINY | ALONE | settings), tmp_path)
    first, *_, last = (row["loss_teacher"] for row in logged(tmp_path))
    assert last < first / 2
    magjax.export(tmp_path, tmp_path / "export")
    assert str(tiny_run.parent) not in (tmp_path / "export/model.json").read_text()

    with pytest.raises(UsageError, match="unless the retoucher"):
        magjax.train(magjax.load_config("mag", TINY | {"data.teacher": tiny_run}), tmp_path / "other")


def test_a_student_learns_to_find_swaps_from_its_teacher_alone(video_run, videos, tmp_path):
    settings = {"data.videos": videos, "data.teacher": video_run, "loss.video": 1e-6, "loss.entropy": 0.0}
    settings |= {"seed": 3, "loss.alignment": 1e-6, "loss.uniformity": 1e-6}
    qnetjax.train(qnetjax.load_config("ffiw", TINY_VIDEO | settings), tmp_path / "run")
    assert (
        qnetjax.evaluate_videos(tmp_path / "out", videos, [tmp_path / "run"])[str(tmp_path / "run")]["auc"]
        == 1
    )
    student, teacher = (read_model(run).weights for run in (tmp_path / "run", video_run))
    assert jax.tree.structure(student) == jax.tree.structure(teacher)

    with pytest.raises(UsageError, match=r"does not fit this config: data\.size"):
        qnetjax.train(
            qnetjax.load_config("ffiw", TINY_VIDEO | settings | {"data.size": 64}), tmp_path / "other"
        )
