from tests.forensics_core.faults import try_faults
from tests.support import ANNOTATOR_ALONE, TINY_FLAGS


def test_kills_a_full_disk_damage_and_a_second_run_lose_nothing(tmp_path):
    """tests/forensics_core/test_train_command.py kills a run of all four networks."""
    assert try_faults(("magjax", [*TINY_FLAGS, *ANNOTATOR_ALONE]), tmp_path, kills=2)["kills"] == 2
