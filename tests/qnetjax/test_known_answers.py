"""The quickest of the second paper's known answers. `python -m benchmarks.known_answers` runs them all."""

import pytest

from benchmarks.known_answers.reversal import reversal
from benchmarks.known_answers.video import short_term


@pytest.mark.parametrize("task", [reversal, short_term])
def test_the_task_is_solved_with_its_idea_and_not_without(task):
    (row,) = task(0)
    assert row.without is not None and row.passed, row
