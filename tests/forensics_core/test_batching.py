"""Batches across files, on several CPU devices."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import magjax
from forensics_core import batching
from tests.magjax.commands.test_detect import PIXELS, save
from tests.support import start


def test_rows_that_wait_share_a_batch_of_their_shape_and_get_their_own_answers(monkeypatch):
    shapes, opened, waiting = [], threading.Event(), threading.Semaphore(0)

    def double(factor, rows):
        opened.wait()
        shapes.append(rows.shape)
        if rows.shape[1] == 7:
            raise MemoryError("no room")
        return {"doubled": factor * rows}

    def counted(*fields, request=batching._Request):
        waiting.release()
        return request(*fields)

    monkeypatch.setattr(batching, "_Request", counted)
    inputs = [np.full((1, 2 + number % 2), number, np.float32) for number in range(12)]
    with (
        batching.sharing_devices([batching.Network(double, 2.0, [1], 4)]) as address,
        ThreadPoolExecutor(12) as pool,
    ):
        copies = [batching.Network(double, 0.0, [1], 4) for _ in inputs]
        for copy in copies:
            address.take_over([copy])
        futures = [pool.submit(copy, rows) for copy, rows in zip(copies, inputs, strict=True)]
        for _ in inputs:
            waiting.acquire()
        opened.set()
        np.testing.assert_equal([future.result() for future in futures], [{"doubled": 2 * x} for x in inputs])
        assert set(shapes) == {(4, 2), (4, 3)} and len(shapes) <= 6

        with pytest.raises(RuntimeError, match="no room"):
            copies[0](np.zeros((1, 7)))
        many = np.arange(20, dtype=np.float32).reshape(10, 2)
        np.testing.assert_equal(copies[0](many), {"doubled": 2 * many})


def test_an_accelerator_always_gets_a_full_batch(monkeypatch):
    network = batching.Network(lambda _, rows: np.full(len(rows), len(rows)), {}, on_cpu=[1, 4], batch=8)
    assert [network(np.zeros(count)).tolist() for count in (1, 2, 5)] == [[1], [4] * 2, [4] * 5]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert [network(np.zeros(count)).tolist() for count in (1, 9)] == [[8], [8] * 9]


def test_several_devices_give_the_scores_of_one_whatever_the_batch(tiny_run, tmp_path):
    for number in range(12):
        save(tmp_path / f"in/{number:02}.png", PIXELS[5 * number :][:48, :48])
    script = f"""
import collections, json, sys, time, jax, magjax
from forensics_core import batching
used, in_chunks = collections.Counter(), batching.in_chunks
def slowly(function, rows, size):
    used[str(jax.tree.leaves(function.args[0])[0].device)] += len(rows)
    time.sleep(0.3)
    return in_chunks(function, rows, size)
batching.in_chunks = slowly
magjax.detect({str(tmp_path / "in")!r}, {str(tmp_path / "several")!r}, {str(tiny_run)!r})
print(json.dumps(used), file=sys.stderr)
"""
    process = start("-c", script, JAX_NUM_CPU_DEVICES="2")
    said = process.communicate()[1]
    assert process.returncode == 0, said
    used = json.loads(said.splitlines()[-1])
    assert len(used) == 2 and sum(used.values()) == 12
    several = json.loads((tmp_path / "several/results.json").read_text())["results"]
    alone = magjax.detect(tmp_path / "in", tmp_path / "one", tiny_run)
    assert len({result["score"] for result in alone}) > 6
    assert [result["score"] for result in several] == pytest.approx([r["score"] for r in alone], abs=1.01e-4)
    assert len(list((tmp_path / "several/maps").iterdir())) == 12
