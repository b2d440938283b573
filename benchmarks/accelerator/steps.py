"""One config's step on one device, timed and held against the CPU's.

A batch is one example many times over. So it has that example's losses and gradient, and the CPU, which takes
the example once, checks the very program that is timed.
"""

import copy
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

import magjax.training
import qnetjax.tasks
from benchmarks.arithmetic import operations
from forensics_core import devices, loop
from forensics_core.fast_cpu import on_cpu
from forensics_core.layers import Tree
from forensics_core.optimisers import TrainState
from input_pipeline.batches import Batch, stacked

_MOST_LOSS_ERROR, _LEAST_COSINE = 0.05, 0.9  # rounded products stay within these, and a wrong layer does not
_building = threading.Lock()
Outcome = tuple[dict[str, float], np.ndarray]  # the first step's losses, and the moments that it leaves


def build_task(config: ConfigDict, dtype: str) -> loop.Task:
    """Builds a config's task with the operations of JAX's default device."""
    config = copy.deepcopy(config)
    config.compute_dtype = dtype
    tasks = magjax.training.TASKS if config.task in magjax.training.TASKS else qnetjax.tasks.TASKS
    with _building:  # TFDS's lazy imports do not bear threads.
        return tasks[config.task].build(config)


@dataclass(frozen=True)
class Case:
    config: ConfigDict
    task: loop.Task  # for the CPU
    state: TrainState  # of NumPy arrays
    batch: Batch

    @classmethod
    def of(cls, config: ConfigDict) -> "Case":
        """Builds a config's first state and batch. A CPU gets a batch of one."""
        config.batch_size = 1 if on_cpu() else config.batch_size or 1
        with jax.default_device("cpu"):
            task = build_task(config, "float32")
            state = jax.device_get(loop.first_state(task, jax.random.key(config.seed), task.frozen))
        return cls(config, task, state, stacked([task.examples.draw(0, 0, 0)] * config.batch_size))

    def on_the_cpu(self) -> Outcome:
        with jax.default_device("cpu"):
            step = jax.jit(devices.on_one_device(self.task.step))
            return _outcome(*step(self.state, self.task.frozen, {k: x[:1] for k, x in self.batch.items()}))

    def compiled(self, dtype: str) -> Callable[[], tuple[dict[str, Any], Outcome]]:
        """Compiles the step, and returns a function that runs it and gives its figures."""
        step = jax.jit(devices.on_one_device(build_task(self.config, dtype).step), donate_argnums=0)
        device, inputs = jax.local_devices()[0], (self.state, self.task.frozen, self.batch)
        there = jax.sharding.SingleDeviceSharding(device)
        traced = step.trace(
            *jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=there), inputs)
        )
        advance = traced.lower().compile()
        memory: Any = advance.memory_analysis()
        figures = {
            "gigabytes": (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e9,
            "gflop": operations(traced.jaxpr) / 1e9,
        }

        def measure() -> tuple[dict[str, Any], Outcome]:
            state, *rest = jax.device_put(jax.tree.map(np.array, inputs), device)
            state, losses = advance(state, *rest)
            first, seconds = _outcome(state, losses), []
            for count in (1, 1) if on_cpu() else (2, 5, 5, 5):
                started = time.perf_counter()
                for _ in range(count):
                    state, losses = advance(state, *rest)
                jax.block_until_ready(state)
                seconds.append((time.perf_counter() - started) / count)
            return figures | {"seconds": statistics.median(seconds[1:])}, first

        return measure


def agreement(found: Outcome, wanted: Outcome) -> dict[str, Any]:
    errors = [abs(found[0][name] - value) / max(abs(value), 1e-3) for name, value in wanted[0].items()]
    a, b = found[1].astype(float), wanted[1].astype(float)
    error, cosine = float(np.max(errors)), float(a @ b / np.sqrt((a @ a) * (b @ b)))
    return {
        "loss_error": error,
        "gradient_cosine": cosine,
        "passed": error < _MOST_LOSS_ERROR and cosine > _LEAST_COSINE,
    }


def _outcome(state: TrainState, losses: Tree) -> Outcome:
    """After one step an optimiser's first moment is the gradient, scaled."""
    moments = [
        np.ravel(leaf)
        for path, leaf in jax.tree.leaves_with_path(jax.device_get(state.opt_state))
        if any(getattr(key, "name", "") in ("mu", "trace") for key in path)
    ]
    return {name: float(value) for name, value in losses.items()}, np.concatenate(moments)
