"""What commands keep between runs is used again, and never when it is stale."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from forensics_core import cache
from forensics_core.cache import kept_jit
from forensics_core.layers import Conv
from forensics_core.process import compilation_cache
from forensics_core.reports import pages
from tests.support import start

X = np.arange(3, dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", compilation_cache())
    return tmp_path / "magjax/prepared"


def is_traced(module=Conv(2), x=X):  # noqa: B008
    """As a new command would call it. The result must be right either way."""
    traces = []
    found = kept_jit(lambda tree: traces.append(1) or module.width * tree["x"], module)({"x": x})
    np.testing.assert_array_equal(found, module.width * x)
    return bool(traces)


def test_a_network_is_traced_once_for_each_setting_and_shape():
    cases = [(Conv(2), X), (Conv(3), X), (Conv(2), X[:2]), (Conv(2), X.astype(np.int32))]
    assert [is_traced(*case) for case in cases * 2] == [True] * 4 + [False] * 4


def test_other_code_libraries_or_settings_trace_again(monkeypatch):
    assert is_traced()
    with jax.default_matmul_precision("highest"):
        assert is_traced()
    for name in "forensics_core.cache._SOURCE", "flax.__version__", "jaxlib.__version__":
        monkeypatch.setattr(name, "another")
        assert is_traced() and not is_traced()


def test_any_source_file_counts(tmp_path):
    (file := tmp_path / "qnetjax/video/new.py").parent.mkdir(parents=True)
    digests = {file.write_text(text) and cache._source(tmp_path) for text in ("a = 1", "a = 2")}
    assert len(digests) == 2


def test_a_plugins_network_is_not_kept(folder):
    class Mine(nn.Module):
        width: int = 2

    assert is_traced(Mine()) and not folder.exists()


def test_nothing_is_kept_beside_a_users_own_cache(folder, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "theirs")
    assert is_traced() and not folder.exists()


def test_a_damaged_file_is_replaced(folder):
    assert is_traced()
    (file,) = folder.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert is_traced() and not is_traced()


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.parent.write_text("no folder")
    assert is_traced() and is_traced()


def test_a_kept_trace_runs_in_a_new_process():
    script = (
        "import sys, jax, numpy as np\n"
        "from forensics_core.cache import kept_jit\n"
        "from forensics_core.layers import Conv\n"
        "x = np.float32([[2]])\n"
        "assert kept_jit(lambda x: x @ x, Conv(1))(x) == 4\n"
        "assert kept_jit(lambda x: jax.numpy.linalg.inv(x), Conv(1))(x) == 0.5"
    )
    for _ in range(2):
        process = start("-c", script)
        assert process.communicate()[1] == "" and process.returncode == 0


def test_a_template_is_compiled_once_until_it_changes(monkeypatch):
    def rendered(text, compiles):
        monkeypatch.setattr(pages, "_COMPILED", pages._TemplateCache())
        environment = pages.environment("magjax").overlay(loader=pages.jinja2.DictLoader({"page": text}))
        if not compiles:
            monkeypatch.setattr(environment, "compile", None)
        return environment.get_template("page").render()

    assert [rendered("a", True), rendered("a", False), rendered("b", True)] == ["a", "a", "b"]
