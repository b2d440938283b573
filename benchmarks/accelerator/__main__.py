"""python -m benchmarks.accelerator [CONFIG ...] [--out=FILE] [--cpu]

Takes steps of each task at its published size on the accelerator, checks them against the CPU's, resumes a
checkpoint, and times eager PyTorch if it is installed. The config `inference` stands for the shipped models'
networks. It needs no network and no data.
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
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.step import worker
from forensics_core import process

_EACH_TASK = "mag", "cyclegan", "lsc", "mantra", "qnet", "ffiw", "inference"
_NO_ACCELERATOR = (
    "JAX sees only the CPU. For an NVIDIA GPU, install a driver for CUDA 13 and run pip install '.[cuda]'. "
    "For a TPU, run pip install '.[tpu]'. Unset JAX_PLATFORMS if it is cpu. To check the CPU, add --cpu."
)
log = logging.getLogger("magjax")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=_EACH_TASK, metavar="CONFIG")
    parser.add_argument("--out", type=Path, default=Path("accelerator-check.json"))
    parser.add_argument("--cpu", action="store_true", help="check the CPU if there is no accelerator")
    flags = parser.parse_args(arguments)
    from forensics_core.fast_cpu import on_cpu

    started, report = time.perf_counter(), _machine() | {"passed": False, "complete": False}

    def save() -> None:
        report["seconds"] = round(time.perf_counter() - started)
        flags.out.write_text(json.dumps(report, indent=1))

    save()
    if on_cpu() and not flags.cpu:
        print(f"FAILED. {_NO_ACCELERATOR}", file=sys.stderr)
        return 1
    with tempfile.TemporaryDirectory() as folder:
        for _ in _check(flags.configs, Path(folder), report):
            save()
    print(f"{'Passed' if report['passed'] else 'FAILED'} in {report['seconds']} s. See {flags.out}")
    return int(not report["passed"])


def _check(names: Sequence[str], folder: Path, report: dict[str, Any]) -> Iterator[None]:
    """Fills in the report, and pauses whenever it has grown."""
    from benchmarks.accelerator import inference, made_up, resuming
    from benchmarks.arithmetic import matrix_rate
    from forensics_core.fast_cpu import on_cpu

    dtypes, steps = (["float32"], 2) if on_cpu() else (["float32", "bfloat16"], 300)
    rates = {dtype: matrix_rate(dtype) for dtype in dtypes}
    report |= {"matrix_tflops": {k: rate / 1e12 for k, rate in rates.items()}, "steps": [], "inference": []}
    made_up.write_files(folder)
    for name in names:
        log.info("Checking %s on %s. Compiling takes minutes.", name, report["device"])
        if name == "inference":
            rows = ({"network": each} | _caught(inference.checked, each) for each in inference.NETWORKS)
        else:
            rows = _step_rows(name, made_up.config_of(name, folder, steps), rates)
        for row in rows:
            log.info("%s", {key: float(f"{x:.3g}") if isinstance(x, float) else x for key, x in row.items()})
            report["inference" if name == "inference" else "steps"].append(row)
            yield
    if "mag" in names:
        config = made_up.config_of("mag", folder, steps)
        config.compute_dtype = dtypes[-1]
        report["resumed"] = _caught(resuming.resumed, config, folder / "run")
    parts = *report["steps"], *report["inference"], report.get("resumed", {"passed": True})
    report |= {"passed": all(each.get("passed") for each in parts), "complete": True}
    yield


def _step_rows(name: str, config: Any, rates: Mapping[str, float]) -> Generator[dict[str, Any], None, None]:
    """Yields a config's figures in each dtype. Its programs compile side by side, and are timed alone."""
    import jax

    from benchmarks.accelerator.steps import Case, agreement
    from forensics_core.fast_cpu import on_cpu

    with ThreadPoolExecutor(len(rates) + 1) as pool:
        case = pool.submit(Case.of, config)
        compiled = {dtype: pool.submit(lambda each: case.result().compiled(each), dtype) for dtype in rates}
        reference = None if on_cpu() else pool.submit(lambda: case.result().on_the_cpu())

    def row(dtype: str) -> dict[str, Any]:
        figures, outcome = compiled.pop(dtype).result()()
        figures["batch"] = case.result().config.batch_size
        figures["share_of_matrix_rate"] = 1e9 * figures["gflop"] / figures["seconds"] / rates[dtype]
        if name in ("mag", "qnet") and _has_pytorch() and jax.default_backend() != "tpu":
            figures |= _caught(_in_pytorch, name, case.result(), dtype, fault="pytorch_error")
        if reference is None:
            return figures | {"passed": all(map(math.isfinite, outcome[0].values()))}
        return figures | agreement(outcome, reference.result())

    for dtype in rates:
        yield {"config": name, "dtype": dtype} | _caught(row, dtype)


def _has_pytorch() -> bool:
    return importlib.util.find_spec("torch") is not None


def _in_pytorch(name: str, case: Any, dtype: str) -> dict[str, Any]:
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
