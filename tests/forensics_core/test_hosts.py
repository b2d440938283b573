"""Two real processes on loopback."""

import os
import shutil
import time
from contextlib import suppress
from unittest import mock

import pytest

from forensics_core.models import SavedModel
from forensics_core.process import cache_compilations
from magjax.main import main
from tests.support import ANNOTATOR_ALONE, TINY_FLAGS, assert_close, free_port, logged, start


def two_hosts(workdir, *flags, **environment):
    call = "-m", "magjax.main", *TINY_FLAGS, f"--workdir={workdir}", f"--coordinator=127.0.0.1:{free_port()}"
    return [
        start(*call, "--num_processes=2", f"--process_id={host}", *flags, **environment) for host in (0, 1)
    ]


def ended(processes):
    try:
        return [(process.communicate(timeout=300)[1], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize(("address", "bound"), [("127.0.0.1:9", "127.0.0.1:9"), ("host0:9", None)])
def test_a_coordinator_on_loopback_listens_nowhere_else(address, bound, monkeypatch):
    monkeypatch.setattr("jax.config.update", mock.Mock())
    monkeypatch.setattr("jax.distributed.initialize", initialize := mock.Mock(side_effect=SystemExit))
    with suppress(SystemExit):
        main([*TINY_FLAGS, f"--coordinator={address}", "--num_processes=2", "--process_id=0"])
    assert initialize.call_args.kwargs["coordinator_bind_address"] == bound


def test_two_hosts_go_on_from_one_and_match_it(tmp_path, tiny_run):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    shutil.rmtree(workdir / "checkpoints/6")
    (first, status), (second, other_status) = ended(two_hosts(workdir))
    assert (status, other_status) == (0, 0), first + second
    assert "Resuming at step 4" in first and "Resuming" not in second
    assert {path.name for path in (workdir / "checkpoints/6/weights").glob("ocdbt.process_*")} == {
        "ocdbt.process_0",
        "ocdbt.process_1",
    }
    for two, one in zip(logged(workdir), logged(tiny_run), strict=True):
        assert two == pytest.approx(one, rel=1e-3)
    assert_close(*(SavedModel.read(folder, ["splices"]).weights for folder in (workdir, tiny_run)), 0.01)


def test_a_signal_to_one_host_stops_both_at_one_step_and_one_process_goes_on(tmp_path):
    workdir = tmp_path / "run"
    endless = (f"--config.{key}=100000" for key in ("num_steps", "checkpoint_every", "validate_every"))
    hosts = two_hosts(workdir, *ANNOTATOR_ALONE, *endless)
    metrics = workdir / "metrics.jsonl"
    while hosts[0].poll() is None and not (metrics.exists() and metrics.read_text().count("\n") > 1):
        time.sleep(0.05)
    hosts[1].terminate()
    assert [status for _, status in ended(hosts)] == [143, 143]
    saved = SavedModel.read(workdir, ["splices"]).step
    assert (
        main([*TINY_FLAGS, *ANNOTATOR_ALONE, f"--workdir={workdir}", f"--config.num_steps={saved + 1}"]) == 0
    )
    assert [line["step"] for line in logged(workdir)] == list(range(1, saved + 2))


def test_flags_that_do_not_name_a_host_are_refused(refused):
    assert "together" in refused(*TINY_FLAGS, "--num_processes=2")


def test_sigterm_ends_hosts_that_are_not_training_yet_and_they_keep_no_cache(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import sys, time, jax, magjax\n"
        "def train(*_):\n"
        "    print('cache', jax.config.jax_enable_compilation_cache, file=sys.stderr, flush=True)\n"
        "    time.sleep(200)\n"
        "magjax.train = train\n"
    )
    ours = {"XDG_CACHE_HOME": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "magjax/compiled")}
    hosts = two_hosts(tmp_path / "run", f"--plugin={tmp_path / 'slow.py'}", **ours)
    said = [next(line for line in host.stderr if line.startswith("cache")) for host in hosts]
    for host in hosts:
        host.terminate()
    assert {status for _, status in ended(hosts)} <= {143, -15} and said == ["cache False\n"] * 2


def test_a_users_own_compilation_cache_gets_no_limit(monkeypatch):
    monkeypatch.setattr(os, "environ", {"JAX_COMPILATION_CACHE_DIR": "theirs"})
    cache_compilations()
    assert os.environ == {"JAX_COMPILATION_CACHE_DIR": "theirs"}
