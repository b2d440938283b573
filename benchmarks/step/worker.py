"""One side of the comparison, in its own process. Each framework is imported only where it is used."""

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from forensics_core import process

_IN_A_ROW = 20  # steps on an accelerator, which a training loop keeps busy in the same way
_side: dict[str, Callable[..., Any]] = {}


def start_jax(name: str, batch_size: int, dtype: str, most: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the settings, weights and batch that PyTorch starts from, and facts for the report."""
    process.keep_freed_memory()
    import jax

    from benchmarks.step import jax_side

    start, facts, _side["step"] = jax_side.build(name, batch_size, dtype, most)
    process.tidy_heap()
    _side["peak"] = lambda: (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    _side["wait"] = jax.block_until_ready
    return start, facts


def start_torch(name: str, start: dict[str, Any], dtype: str, compiled: bool) -> None:
    process.keep_freed_memory()
    import torch

    from benchmarks.step import torch_side

    _side["step"] = torch_side.build(name, start, dtype, compiled)
    process.tidy_heap()
    _side["peak"] = lambda: torch.cuda.is_available() and torch.cuda.max_memory_allocated()
    _side["wait"] = lambda _: torch.cuda.is_available() and torch.cuda.synchronize()


def step(timed: bool) -> tuple[float, dict[str, float]]:
    """Returns the seconds for a step, until the device has finished, and the last losses."""
    time.sleep(0.3)  # until the other side's threads have stopped spinning
    count, started = _IN_A_ROW if timed and _side["peak"]() else 1, time.perf_counter()
    for _ in range(count):
        losses = _side["step"]()
    _side["wait"](losses)
    return (time.perf_counter() - started) / count, {key: float(value) for key, value in losses.items()}


def peak_gigabytes() -> float:
    """Returns the peak memory of the accelerator, or on a CPU that of the process."""
    return float(_side["peak"]() or _peak_resident()) / 1e9


def _peak_resident() -> int:
    """Linux's `ru_maxrss` would be the parent's if that was higher."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
