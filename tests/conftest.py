import gc
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from tests import slow, xla_flags

# Compiling is most of the suite's time, so it is done without optimising, and once for all processes.
_WORKER = os.environ.get("PYTEST_XDIST_WORKER", "")
_CACHE = os.environ["JAX_COMPILATION_CACHE_DIR"] if _WORKER else tempfile.mkdtemp()
os.environ |= {
    "XLA_FLAGS": xla_flags.FLAGS,
    "JAX_COMPILATION_CACHE_DIR": _CACHE,
    "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**40),  # with a limit, JAX locks the folder while it writes
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.3",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",  # noting each operation's source line slows compiling
    "TFDS_DATA_DIR": os.path.join(_CACHE, f"tfds{_WORKER}"),
    "OPENBLAS_NUM_THREADS": "1",  # idle threads would spin on the other workers' cores
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "1",
}

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
gc.set_threshold(20_000)  # importing and tracing make millions of objects, and few are garbage


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    listed = set(slow.LISTED.read_text().split())
    for item in items:
        if item.originalname in listed or slow.FIXTURES & set(item.fixturenames):
            item.add_marker("slow")
    # Long files go first, so that no worker is left alone with one at the end.
    slow_tests = Counter(item.path for item in items if item.get_closest_marker("slow"))
    if _WORKER:
        items.sort(key=lambda item: (item.path.stem not in slow.LONGEST, -slow_tests[item.path]))


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would sort the files again, by their number of tests


def pytest_unconfigure():
    if not _WORKER:
        shutil.rmtree(_CACHE)


@pytest.fixture(scope="module", autouse=True)
def collected_once():
    """What outlives a test file is mostly JAX's caches, which the garbage collector need not search again."""
    gc.freeze()
    yield
    gc.collect()


@pytest.fixture(scope="session")
def real_data():
    """Other people's files, which are no part of the project."""
    folder = Path(os.environ.get("MAGJAX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real data: set MAGJAX_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def yunet(real_data):
    return real_data / "yunet/face_detection_yunet_2023mar.onnx"


@pytest.fixture(scope="session")
def dinov2():
    from forensics_base.errors import UsageError
    from forensics_core.backbones.dinov2 import pretrained_dinov2

    try:
        return pretrained_dinov2()
    except UsageError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The workdir of an unbroken run. Tests must not change it."""
    from magjax.main import main
    from tests.support import TINY_FLAGS

    workdir = tmp_path_factory.mktemp("run")
    assert main([*TINY_FLAGS, f"--workdir={workdir}"]) == 0
    return workdir


@pytest.fixture(scope="module")
def registries():
    """Takes the parts that a test file registers out again."""
    from forensics_base.registry import Registry

    added, enter = [], Registry.register
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.path", list(sys.path))
        patch.setattr(
            Registry,
            "register",
            lambda self, name, *rest: added.append((self, name, name in self)) or enter(self, name, *rest),
        )
        yield
    for registry, name, known in added:
        if not known:
            registry._parts.pop(name, None)
            registry._origins.pop(name, None)


@pytest.fixture
def refused(capsys):
    """Runs a command that must end with status 2 and one line, and returns that line."""
    from magjax.main import main

    def run(*arguments, main=main):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """An offline tab, in which a script's error fails the test."""
    errors = []
    with browser.new_context(offline=True) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors
