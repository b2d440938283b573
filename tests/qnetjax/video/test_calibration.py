"""Calibrated scores, on simulated people whose faces' logits are a level plus noise."""

import numpy as np
import pytest

from forensics_base.errors import UsageError
from qnetjax.video_model import Calibration

RATE = 5


def honest(rng, seconds):
    return -3 + rng.logistic(0, 0.6) + rng.normal(0, 1.5, max(round(seconds * RATE), 1))


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    return Calibration.of([honest(rng, 20) for _ in range(1000)])


def score(fitted, tracks):
    return fitted.among(max(fitted.timeline(track).max() for track in tracks), len(tracks))


def test_it_finds_the_peoples_levels(fitted):
    assert (fitted.centre, fitted.between) == pytest.approx((-3, 0.6), abs=0.1)


@pytest.mark.parametrize(("seconds", "people"), [(0, 1), (0, 6), (4, 1), (60, 1), (4, 6)])
def test_false_alarms_stay_level_with_length_and_crowd(fitted, seconds, people):
    rng = np.random.default_rng(1)
    flagged = [score(fitted, [honest(rng, seconds) for _ in range(people)]) > 0.5 for _ in range(300)]
    assert 0 < np.mean(flagged) <= 0.07  # 5%, and what 300 draws add


def test_a_crowds_score_is_sidaks():
    def rate(score):  # of honest files that get as far
        return 1 / (1 + 19 * score / (1 - score))

    assert rate(Calibration(0, 1, 1, 1).among(0.9, 4)) == pytest.approx(1 - (1 - rate(0.9)) ** 4)


def test_two_swapped_seconds_in_a_minute_flag_it_and_are_marked(fitted):
    track = np.random.default_rng(2).normal(-3, 1.5, 60 * RATE)
    assert score(fitted, [track]) < 0.5
    track[100:110] = 4
    assert score(fitted, [track]) > 0.5
    assert set(range(100, 110)) <= set(np.flatnonzero(fitted.timeline(track) > 0.5)) <= set(range(97, 113))


def test_one_odd_frame_flags_nothing(fitted):
    assert score(fitted, [np.where(np.arange(100) == 50, 8.0, -3)]) < 0.5


def test_too_little_footage_is_refused():
    with pytest.raises(UsageError, match="There are 30 and 0"):
        Calibration.of([np.zeros(1)] * 30)
