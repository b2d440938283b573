from tests.forensics_core.faults import try_faults
from tests.support import TINY_FLAGS


def test_kills_a_full_disk_damage_and_a_second_run_lose_nothing(tmp_path):
    assert try_faults(("magjax", TINY_FLAGS), tmp_path, kills=2)["kills"] == 2
