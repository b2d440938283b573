"""Says which tests `make test-quick` leaves out: those that need a slow fixture, and those in slow.txt.

To write that list again from a whole run's times:

    make test PYTEST_ADDOPTS=--junitxml=times.xml && python -m tests.slow times.xml
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

LISTED = Path(__file__).with_name("slow.txt")  # functions' names, which stay when a file is moved
FIXTURES = {
    "browser",
    "dinov2",
    "firefox",
    "qnet_run",
    "real_data",
    "runs",
    "tiny_run",
    "unbroken",
    "video_run",
}
# These files have few slow tests, but very slow ones.
LONGEST = {"test_accelerators", "test_faults", "test_hosts", "test_own_networks", "test_train_command"}
LIMIT = 1.2  # seconds, for all of a function's cases together


def slow_functions(report):
    seconds = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        seconds[case.get("classname"), case.get("name").partition("[")[0]] += float(case.get("time"))
    return sorted({name for (_, name), total in seconds.items() if total > LIMIT})


if __name__ == "__main__":
    LISTED.write_text("".join(f"{name}\n" for name in slow_functions(sys.argv[1])))
