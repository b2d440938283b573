"""`--cluster`, with schedulers and workers on 127.0.0.1 only."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest

import magjax
import magjax_check
from forensics_base.cluster import connected
from forensics_base.errors import BadFile, UsageError, WorkerDied
from input_pipeline import datasets
from input_pipeline.datasets.reading import read_items
from input_pipeline.faces.finder import finder_kind
from magjax.main import main
from tests.forensics_core.test_runner import contents, written
from tests.magjax.commands.test_detect import PIXELS, Page, save
from tests.support import free_port, start

PLUGIN = """
import os, pathlib, time, magjax

@magjax.register_method("by_height")
def by_height(pixels):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as calls:
        print(len(pixels), file=calls)
    if len(pixels) == 41:
        os._exit(1)
    while len(pixels) == 42 and pathlib.Path(__file__).with_name("wait").exists():
        time.sleep(0.05)
    return pixels[..., 0] / 255
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A scheduler and two workers as a user starts them, in another working directory than ours."""
    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    loopback = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    commands = (
        ["scheduler", f"--port={port}"],
        ["worker", f"127.0.0.1:{port}", "--nworkers=2", "--nthreads=1"],
    )
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *words, *loopback], cwd=folder, env=environment)
        for words in commands
    ]
    for _ in range(600):
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                break
        time.sleep(0.1)
    yield f"tcp://127.0.0.1:{port}"
    for process in reversed(processes):
        process.terminate()
        process.wait()


def photos(folder, heights):
    for number, height in enumerate(heights):
        save(folder / f"{number:02}.png", PIXELS[number:][:height, :48])
    return folder


def test_a_local_cluster_listens_on_loopback_and_keeps_order_state_and_faults(tmp_path, caplog):
    loaded = []

    def work(numbers):
        import logging

        logging.getLogger("magjax").warning("Said by every worker.")
        if 3 in numbers and not (tmp_path / "once").exists():
            (tmp_path / "once").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if 8 in numbers:
            os._exit(1)
        if 10 in numbers:
            raise BadFile("It is bad.")
        loaded.append(1)
        return numbers, os.getpid(), len(loaded)

    with connected("local:2") as cluster:
        family = psutil.Process(), *psutil.Process().children(recursive=True)
        sockets = [
            each for process in family for each in process.net_connections() if each.status == "LISTEN"
        ]
        assert len(sockets) >= 5 and {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        pairs = [[number, number + 1] for number in range(0, 40, 2)]
        futures = list(cluster.map(work, pairs, lambda pair: [[number] for number in pair]))
    died, bad = (future.exception() for future in futures if future.exception())
    assert isinstance(died, WorkerDied) and died.item == [8] and isinstance(bad, BadFile)
    results = [future.result() for future in futures if not future.exception()]
    assert [n for numbers, _, _ in results for n in numbers] == [n for n in range(40) if n not in (8, 10, 11)]
    assert len({(worker, calls) for _, worker, calls in results}) == len(results), "a worker lost its state"
    assert caplog.text.count("Said by every worker.") == 1
    assert "MALLOC_TRIM_THRESHOLD_" not in os.environ, "Dask's value would slow every later process"


def test_a_frozen_scheduler_ends_the_run(monkeypatch):
    monkeypatch.setattr("forensics_base.cluster._PATIENCE", 0.2)
    monkeypatch.setattr("forensics_base.cluster._CONNECTING", 1)
    flags = "--host=127.0.0.1", f"--port={(port := free_port())}", "--dashboard-address=127.0.0.1:0"
    scheduler = start("-m", "dask", "scheduler", "--no-dashboard", *flags)

    def freezing():
        yield 1
        scheduler.send_signal(signal.SIGSTOP)

    try:
        next(line for line in scheduler.stderr if "Scheduler at" in line)
        with pytest.raises(UsageError, match="no longer answers"), connected(f"127.0.0.1:{port}") as cluster:
            list(cluster.map(abs, freezing()))
    finally:
        scheduler.kill()
        scheduler.communicate()


def test_results_equal_one_processs(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos(Path("in"), range(44, 56))
    Path("in/empty.jpg").touch()
    with zipfile.ZipFile("in/case.zip", "w") as archive:
        archive.write("in/00.png", "inner.png")
    checks = "noi,clones,provenance"
    alone = magjax_check.check("in", "alone", checks=checks)
    assert magjax_check.check("in", "spread", checks=checks, cluster=address) == alone and len(alone) == 14
    assert contents(Path("spread")) == contents(Path("alone"))

    streamed = magjax_check.check("in", "lines", checks=checks, cluster=address, scores_only=True)
    assert [(r["path"], r["error"], r["findings"].get("noi", {}).get("score")) for r in streamed] == [
        (r["path"], r["error"], r["findings"].get("noi", {}).get("score")) for r in alone
    ]


def test_a_killed_client_resumes_and_a_file_that_kills_workers_costs_itself(address, tmp_path, registries):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "wait").touch()
    folder, out = photos(tmp_path / "in", [48, 42, 47]), tmp_path / "out"
    flags = f"--plugin={tmp_path / 'plugin.py'}", "--model=by_height", f"--out={out}", f"--cluster={address}"
    client = start("-m", "magjax.main", "detect", folder, *flags)
    while not (out / ".magjax/magjax_detect.journal").exists():
        assert client.poll() is None, client.stderr.read()
        time.sleep(0.1)
    time.sleep(0.5)
    client.kill()
    client.communicate()
    (tmp_path / "wait").unlink()

    save(folder / "03.png", PIXELS[:41, :48])
    assert main(["detect", str(folder), *flags, "--resume"]) == 1
    results = written(out)["results"]
    assert [bool(result["error"]) for result in results] == [False, False, False, True]
    assert (
        "03.png: It crashed every worker" in results[3]["error"] and "crashed every worker" in Page(out).text
    )
    assert (tmp_path / "calls").read_text().split().count("48") == 1


def test_workers_take_our_face_model_and_give_up_a_task_that_nobody_waits_for(address, tmp_path, monkeypatch):
    def work(item):
        from forensics_base.interrupts import abandoned

        if item == "wait":
            (tmp_path / "begun").touch()
            (tmp_path / "ended").write_text(str(abandoned.wait(60)))
        return finder_kind(None)

    monkeypatch.setenv("QNETJAX_FACE_MODEL", "cascade")
    with connected(address) as cluster:
        futures = cluster.map(work, ["ask", "wait"])
        assert next(futures).result() == "cascade"
        while not (tmp_path / "begun").exists():
            time.sleep(0.05)
        futures.close()
    while not ((tmp_path / "ended").exists() and (tmp_path / "ended").read_text()):
        time.sleep(0.05)
    assert (tmp_path / "ended").read_text() == "True"


def test_prepare_gives_the_same_records(address, tmp_path):
    download = tmp_path / "IMD2020"
    for post in "ab":
        for name in "x_orig.jpg", "fake.png":
            save(download / post / name, PIXELS["ab".index(post) :][:48, :48])
        save(download / post / "fake_mask.png", np.uint8(255) * np.tri(48, dtype=np.uint8))
    (download / "b/x_orig.jpg").write_text("damaged")
    alone, spread = (
        datasets.prepare("imd2020", download, tmp_path / name, cluster=cluster)
        for name, cluster in (("alone", None), ("spread", address))
    )
    assert (spread.names_by_split, spread.skipped) == (alone.names_by_split, alone.skipped) and alone.skipped
    first, second = (
        [vars(own.load(item)) for item in own.usable] for own in map(read_items, (alone, spread))
    )
    np.testing.assert_equal(second, first)
    assert len(first) == 3


def test_reproduce_trains_its_cells_on_the_workers(address, tmp_path):
    def figures(name, **flags):
        record = magjax.reproduce("retoucher", tmp_path / name, scale="smoke", rows=["without"], **flags)
        assert not record["failed"]
        return json.loads((tmp_path / name / "metrics.json").read_text())["without"]["ap"]

    assert figures("spread", cluster=address) == figures("alone")


@pytest.mark.parametrize("cluster", ["local", "local:0", "local:two", "nonsense://x", "127.0.0.1:port"])
def test_a_wrong_address_is_refused(cluster):
    with pytest.raises(UsageError, match="local:N"), connected(cluster):
        pass


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_where_nothing_answers_changes_nothing(listens, tmp_path, refused, monkeypatch):
    monkeypatch.setattr("forensics_base.cluster._CONNECTING", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        flags = "--model=noi", f"--out={tmp_path / 'out'}", f"--cluster=127.0.0.1:{silent.getsockname()[1]}"
        assert "No Dask scheduler answers at 127.0.0.1" in refused("detect", photos(tmp_path, [48]), *flags)
    assert not (tmp_path / "out").exists()
