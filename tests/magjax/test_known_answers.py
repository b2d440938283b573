"""A short form of the known-answer task of the paper's retoucher, and the benchmark's table."""

import math

import pytest

from benchmarks.known_answers import Row, retoucher
from benchmarks.known_answers.__main__ import run
from benchmarks.known_answers._pictures import held_out
from forensics_core.layers import from_uint8

# The discriminators are left out, since compiling them would double the time.
QUICK = {
    "num_steps": 400,
    "loss.on_authentic": 0.0,
    "loss.fool_annotation_critic": 0.0,
    "loss.fool_image_critic": 0.0,
}


def test_the_papers_retoucher_weakens_a_cast_and_leaves_the_host():
    test = held_out(retoucher.EXAMPLES, 0)
    spliced = from_uint8(test["spliced"])
    assert retoucher.cast_removed_and_host_kept(spliced, test) == (0, 1)
    retouched, _ = retoucher.trained("retoucher", retoucher.SETTINGS | QUICK, 0)(spliced)
    removed, kept = retoucher.cast_removed_and_host_kept(retouched, test)
    assert removed > 1 / 3  # A copy removes none, and the benchmark's longer run removes most.
    assert kept > 0.9


@pytest.mark.parametrize(
    ("with_idea", "without", "passes"),
    [(0.95, 0.5, True), (0.95, None, True), (0.8, 0.5, False), (0.95, 0.8, False), (math.nan, 0.5, False)],
)
def test_a_task_passes_only_if_every_row_meets_both_bars(with_idea, without, passes, capsys):
    rows = [Row("an idea", "AP", 1, 0.9), Row("an idea", "AUC", with_idea, 0.9, without, 0.7)]
    assert run({"task": lambda seed: rows}, 0) is passes
    assert ("**no**" not in capsys.readouterr().out) is passes
