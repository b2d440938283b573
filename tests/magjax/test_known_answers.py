"""The quickest of MAG's known-answer tasks, and the benchmark's table."""

import math

import pytest

from benchmarks.known_answers import Row, translation
from benchmarks.known_answers.__main__ import run


def test_only_the_semantic_loss_keeps_two_classes_from_swapping():
    assert run({"semantic": translation.semantic}, 0)


@pytest.mark.parametrize(
    ("with_idea", "without", "passes"),
    [(0.95, 0.5, True), (0.95, None, True), (0.8, 0.5, False), (0.95, 0.8, False), (math.nan, 0.5, False)],
)
def test_a_task_passes_only_if_every_row_meets_both_bars(with_idea, without, passes, capsys):
    rows = [Row("an idea", "AP", 1, 0.9), Row("an idea", "AUC", with_idea, 0.9, without, 0.7)]
    assert run({"task": lambda seed: rows}, 0) is passes
    assert ("**no**" not in capsys.readouterr().out) is passes
