"""python -m tests.forensics_core.faults [SMALL_DISK] [--only TASK ...] [--kills=N] [--no_memory]

Puts a tiny run of every task through the faults of a pre-emptible machine, and prints a table of counts.
SMALL_DISK is an empty folder on a file system of some megabytes, which is filled to the brim. Without it, a
limit on file sizes stands in for a full disk. The tests do the same with fewer kills.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import resource
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import magjax.main
import qnetjax.main
from benchmarks.tables import as_text
from input_pipeline.faces import finder
from tests.magjax.baselines.tiny import TINY_LSC, TINY_MANTRA
from tests.magjax.translation import conftest as translation
from tests.qnetjax.quality.conftest import TINY_QNET, write_tree
from tests.qnetjax.video.conftest import TINY_VIDEO
from tests.qnetjax.video.scenes import find_squares, write_videos
from tests.support import TINY_FLAGS, logged

# Runs are forked from a process that has imported everything, which makes a start take seconds less.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "magjax.baselines.tasks",
        "magjax.translation.task",
        "qnetjax.train_qnet",
        "qnetjax.train_detector",
        "input_pipeline.datasets.reading",
        "tests.forensics_core.faults",
    ]
)


def tasks(folder):
    """Each one's program and flags. MFCN and modern→retro are MAG's task with another network or data."""

    def flags(settings):
        return [f"--config.{key}={value}" for key, value in settings.items()]

    streets = translation.write_streets(folder / "streets")
    return {
        "MAG": ("magjax", TINY_FLAGS),
        "ManTra-Net": ("magjax", ["--config=mantra", *flags(TINY_MANTRA)]),
        "LSC": ("magjax", ["--config=lsc", *flags(TINY_LSC | {"data.photos": streets / "modern"})]),
        "CycleGAN": ("magjax", translation.flags("cyclegan", streets)),
        "UNIT": ("magjax", translation.flags("unit", streets)),
        "AGGAN": ("magjax", translation.flags("aggan", streets)),
        "Q-Net": (
            "qnetjax",
            ["--config=qnet_dino", *flags(TINY_QNET | {"data.source": write_tree(folder / "faces", 1)})],
        ),
        "video": (
            "qnetjax",
            ["--config=ffiw", *flags(TINY_VIDEO | {"data.videos": write_videos(folder / "videos")})],
        ),
    }


def _main(program, arguments, log, largest_file):
    finder._cascade = lambda: find_squares
    sys.stdout = sys.stderr = Path(log).open("w", buffering=1)  # noqa: SIM115
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    logging.root.handlers.clear()
    sys.exit({"magjax": magjax.main, "qnetjax": qnetjax.main}[program].main(arguments))


class Run:
    def __init__(self, task, workdir, steps, every=3):
        self.workdir, self._program = workdir, task[0]
        periods = {"num_steps": steps, "checkpoint_every": every, "log_every": 1, "validate_every": steps}
        self._flags = [*task[1], f"--workdir={workdir}", *(f"--config.{k}={v}" for k, v in periods.items())]

    def start(self, largest_file=0):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        process = _FORKS.Process(
            target=_main, args=(self._program, self._flags, self._log.name, largest_file), daemon=True
        )
        process.start()
        return process

    def finish(self, **limits):
        """The exit status, and what it printed."""
        process = self.start(**limits)
        process.join(600)
        return process.exitcode, self._log.read().decode()

    def saved(self):
        return max((int(p.name) for p in self.workdir.glob("checkpoints/*") if p.name.isdigit()), default=0)

    def is_saving(self):
        return any(self.workdir.glob("checkpoints/*tmp*"))

    def until(self, process, holds):
        while process.is_alive() and not holds():
            time.sleep(0.002)


def try_faults(task, folder, kills, small_disk=None):
    """Asserts that nothing is lost, and returns the counts."""
    steps, rng = 3 * kills + 24, random.Random(0)
    unbroken, run = (
        Run(task, folder / "unbroken", steps, every=steps),
        Run(task, (small_disk or folder) / "run", steps),
    )
    assert unbroken.finish()[0] == 0

    process = run.start()
    run.until(process, lambda: run.saved() >= 6)
    psutil.Process(process.pid).suspend()
    status, said = run.finish()
    assert status == 2 and "Another run is using" in said, said
    process.kill()
    process.join()

    newest = run.saved()
    for file in filter(Path.is_file, (run.workdir / f"checkpoints/{newest}/weights").rglob("d/*")):
        file.write_bytes(file.read_bytes()[:-9])
    process = run.start()
    run.until(process, lambda: any(run.workdir.glob("damaged-*")) and run.saved() >= newest)
    process.kill()
    process.join()
    assert f"{newest} is damaged, so step {newest - 3} is used" in run._log.read().decode()

    before = run.saved()
    if small_disk:
        with suppress(OSError), (small_disk / "filler").open("wb") as filler:
            filler.write(bytes(shutil.disk_usage(small_disk).free - 2**15))
    status, said = run.finish(
        largest_file=0 if small_disk else 2**12 + len((run.workdir / "metrics.jsonl").read_bytes())
    )
    assert status in (1, 2) and run.saved() == before, said
    if small_disk:
        assert "Traceback" not in said and ("disk is full" in said or "No space left" in said), said
        (small_disk / "filler").unlink()

    while_saving = 0
    for kill in range(kills):
        before, events = run.saved(), len(list(run.workdir.glob("events.*")))
        process = run.start()
        run.until(
            process, lambda count=events: len(list(run.workdir.glob("events.*"))) > count
        )  # it has stepped
        if kill % 2:
            run.until(process, run.is_saving)
        time.sleep(rng.uniform(0, 0.03 if kill % 2 else 0.2))
        assert process.is_alive(), run._log.read().decode()
        process.kill()
        process.join()
        while_saving += run.is_saving()
        assert run.saved() >= before

    assert run.finish()[0] == 0
    assert [line["step"] for line in logged(run.workdir)] == list(range(1, steps + 1))
    assert logged(run.workdir) == logged(unbroken.workdir)
    shutil.rmtree(run.workdir)
    return {"kills": kills, "while saving": while_saving}


def memory(task, folder, steps=2000):
    """Resident megabytes after a quarter of the steps, and near the end."""
    run, found = Run(task, folder / "long", steps, every=100), {}
    process = run.start()
    for step in steps // 4, steps - 100:
        run.until(process, lambda step=step: time.sleep(0.05) or run.saved() >= step)
        found[f"MB at step {step}"] = psutil.Process(process.pid).memory_info().rss / 2**20
    process.join()
    assert json.loads((run.workdir / "metrics.jsonl").read_text().splitlines()[-1])["step"] == steps
    return found


if __name__ == "__main__":
    from tests.forensics_core import faults  # a forked run looks its function up by this name

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("small_disk", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", metavar="TASK", help="as the table names them (default: all)")
    parser.add_argument("--kills", type=int, default=20, metavar="N")
    parser.add_argument("--no_memory", action="store_true", help="skip the 2,000 steps that watch memory")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {
            "TFDS_DATA_DIR": f"{scratch}/tfds",
            "XLA_FLAGS": "--xla_backend_optimization_level=0",
            "JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled",  # a forked run has imported JAX already
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "PYTHONWARNINGS": "ignore::RuntimeWarning:runpy",
        }
        rows, known = {}, tasks(Path(scratch))
        if not set(given.only or ()) <= set(known):
            parser.error(f"--only takes some of {', '.join(known)}")
        for name in given.only or known:
            task, folder = known[name], Path(scratch, name)
            rows[name] = faults.try_faults(task, folder, given.kills, given.small_disk)
            if not given.no_memory:
                rows[name] |= faults.memory(task, folder)
            print(name, rows[name], flush=True)
        print(as_text("task", rows, {key: key for key in rows[name]}))
