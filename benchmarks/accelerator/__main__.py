"""python -m benchmarks.accelerator [CONFIG ...] [--out=FILE]

Takes steps of each task at its published size on whatever device is here, checks them against the CPU's,
resumes a checkpoint, and times eager PyTorch if it is installed. It needs no network and no data.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import logging
import math
import multiprocessing
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.step import worker
from forensics_core import process

_EACH_TASK = "mag", "cyclegan", "lsc", "mantra", "qnet", "ffiw"
log = logging.getLogger("magjax")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=_EACH_TASK, metavar="CONFIG")
    parser.add_argument("--out", type=Path, default=Path("accelerator-check.json"))
    flags = parser.parse_args(arguments)
    started, report = time.perf_counter(), dict[str, Any]()
    with tempfile.TemporaryDirectory() as folder:
        for _ in _check(flags.configs, Path(folder), report):
            report["seconds"] = round(time.perf_counter() - started)
            flags.out.write_text(json.dumps(report, indent=1))
    print(f"{'Passed' if report['passed'] else 'FAILED'} in {report['seconds']} s. See {flags.out}")
    return int(not report["passed"])


def _check(names: Sequence[str], folder: Path, report: dict[str, Any]) -> Iterator[None]:
    """Fills in the report, and pauses whenever it has grown."""
    import jax

    from benchmarks.accelerator import made_up, resuming
    from benchmarks.accelerator.steps import Case, agreement
    from benchmarks.arithmetic import matrix_rate
    from forensics_core.fast_cpu import on_cpu

    dtypes, steps = (["float32"], 2) if on_cpu() else (["float32", "bfloat16"], 300)
    rates, rows = {dtype: matrix_rate(dtype) for dtype in dtypes}, list[dict[str, Any]]()
    report |= _machine() | {"matrix_tflops": {k: rate / 1e12 for k, rate in rates.items()}, "steps": rows}
    made_up.write_files(folder)

    def row(name: str, dtype: str) -> dict[str, Any]:
        figures, outcome = compiled.pop((name, dtype)).result()()
        figures |= {"batch": cases[name].result().config.batch_size} | peers.get((name, dtype), {})
        figures["share_of_matrix_rate"] = 1e9 * figures["gflop"] / figures["seconds"] / rates[dtype]
        if on_cpu():
            return figures | {"passed": all(map(math.isfinite, outcome[0].values()))}
        return figures | agreement(outcome, references[name].result())

    log.info("Compiling for %s, which takes minutes.", report["device"])
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 2, 1)) as pool:
        cases = {name: pool.submit(Case.of, made_up.config_of(name, folder, steps)) for name in names}
        compiled = {
            (name, dtype): pool.submit(lambda case, dtype: case.result().compiled(dtype), cases[name], dtype)
            for name in names
            for dtype in dtypes
        }
        references = {
            name: pool.submit(lambda case: case.result().on_the_cpu(), cases[name])
            for name in names
            if not on_cpu()
        }
    log.info("Timing.")
    beside = _has_pytorch() and jax.default_backend() != "tpu"
    peers = {
        (name, dtype): _caught(_in_pytorch, name, cases[name], dtype, fault="pytorch_error")
        for name, dtype in compiled
        if beside and name in ("mag", "qnet")
    }
    for name, dtype in list(compiled):
        rows.append({"config": name, "dtype": dtype} | _caught(row, name, dtype))
        log.info("%s", {key: float(f"{x:.3g}") if isinstance(x, float) else x for key, x in rows[-1].items()})
        yield
    cases.clear()
    if "mag" in names:
        config = made_up.config_of("mag", folder, steps)
        config.compute_dtype = dtypes[-1]
        report["resumed"] = _caught(resuming.resumed, config, folder / "run")
    report["passed"] = all(each.get("passed") for each in [*rows, report.get("resumed", {"passed": True})])
    yield


def _has_pytorch() -> bool:
    return importlib.util.find_spec("torch") is not None


def _in_pytorch(name: str, made: Future[Any], dtype: str) -> dict[str, Any]:
    case = made.result()
    start = {"config": case.config.to_dict(), "params": case.state.params, "batch": case.batch, "steps": 1000}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as side:
        side.submit(worker.start_torch, name, start, dtype, False).result()
        seconds = [side.submit(worker.step, index > 0).result()[0] for index in range(3)]
        peak = side.submit(worker.peak_gigabytes).result()
    return {"pytorch_seconds": min(seconds[1:]), "pytorch_gigabytes": peak}


def _caught(function: Callable[..., dict[str, Any]], *arguments: Any, fault: str = "error") -> dict[str, Any]:
    """What breaks on a new device belongs in the report, and the other checks go on."""
    try:
        return function(*arguments)
    except Exception as error:
        log.exception("A check failed.")
        return {fault: f"{type(error).__name__}: {error}"[:1000]}


def _machine() -> dict[str, Any]:
    import jax

    packages = ["jax", "flax", *["torch"] * _has_pytorch()]
    return {
        "version": 1,
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "cores": os.cpu_count(),
        "versions": {"python": platform.python_version()}
        | {x: importlib.metadata.version(x) for x in packages},
    }


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too
    process.keep_freed_memory()
    process.cache_compilations()
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    sys.exit(main())
