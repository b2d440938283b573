import os
import time

from forensics_base.parallel import workers


def test_a_worker_whose_cache_grows_is_not_restarted():
    cache = []

    def grow(megabytes):
        cache.append(b"x" * megabytes * 2**20)
        time.sleep(1.1 if megabytes else 0)  # loky looks at a worker's size at most once a second
        return os.getpid(), len(cache)

    with workers(grow, 1) as submit:
        found = [submit(megabytes).result()[0] for megabytes in (0, 320, 0)]
    assert found == [(found[0][0], count) for count in (1, 2, 3)]
