"""The one training loop. It knows tasks, and nothing of any model."""

import logging
import math
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from forensics_core import devices
from forensics_core.checkpoints import Checkpoints
from forensics_core.config import require
from forensics_core.logbook import Logbook
from forensics_core.state import Losses, State, Tree
from forensics_core.workdir import Workdir
from input_pipeline.batches import Examples, batches
from input_pipeline.errors import RunStopped
from input_pipeline.files import PathLike

Validation = tuple[dict[str, float], dict[str, np.ndarray]]  # figures, and uint8 (H, W, 3) pictures
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Task:
    init: Callable[[jax.Array, Tree], State]  # from a random key and the frozen weights
    step: devices.Step
    examples: Examples
    validate: Callable[[State, Tree], Validation]
    frozen: Tree = field(default_factory=dict)  # weights that are neither trained nor saved
    facts: Mapping[str, Any] = field(default_factory=dict)  # what the model's shape takes from the data


def total_steps(config: ConfigDict, examples: Examples) -> int:
    return config.num_steps or math.ceil(config.epochs * examples.count / config.batch_size)


def run(
    config: ConfigDict, folder: PathLike, build: Callable[[ConfigDict], Task], free: Collection[str] = ()
) -> None:
    """Trains to the end, going on from the folder's last checkpoint. Fills in `config.batch_size`.

    `free` lists the task's config keys that may change between starts. Raises `UsageError` before anything is
    written, and `RunStopped` on a signal or a loss that is not finite.
    """
    _check(config)
    workdir = Workdir(folder)
    workdir.resolve(config, jax.device_count(), {"threads", *free})
    devices.check_batch_size(config.batch_size)
    task = build(config)
    with (
        workdir.claim(config, task.facts),
        closing(Checkpoints(workdir.checkpoints, config.keep_checkpoints)) as checkpoints,
    ):
        key, frozen = jax.random.key(config.seed), devices.place(task.frozen)
        state = checkpoints.restore(jax.eval_shape(task.init, key, frozen))
        # It runs once, and optimising its random draws would take longer than making them.
        state = state or jax.jit(task.init, compiler_options={"xla_backend_optimization_level": 0})(
            key, frozen
        )
        steps = range(int(state.step), total_steps(config, task.examples))
        if not steps:
            log.info("%s is at step %d, so there is nothing left to train.", folder, steps.start)
            return
        log.info(
            "%s %s: %d steps of batch %d on %d × %s.",
            f"Resuming at step {steps.start} in" if steps.start else "Training in",
            *(folder, steps.stop, config.batch_size, jax.device_count(), jax.devices()[0].device_kind),
        )
        state = devices.place(state)
        with closing(Logbook(workdir.path, steps.start)) as logbook:
            _train(config, task, state, frozen, steps, checkpoints, logbook)


def _train(
    config: ConfigDict,
    task: Task,
    state: State,
    frozen: Tree,
    steps: range,
    checkpoints: Checkpoints,
    logbook: Logbook,
) -> None:
    advance = devices.compile_step(task.step)
    previous: Losses = {}
    source = batches(
        task.examples, seed=config.seed, batch_size=config.batch_size, steps=steps, threads=config.threads
    )
    with _catching_signals() as caught, source as stream, _progress(steps) as bar:
        for step, batch in enumerate(stream, start=steps.start + 1):
            state, losses = advance(state, frozen, batch)
            _finite(previous, step - 1)  # a step late, so that the device never waits for the check
            previous, stopping, last = losses, bool(caught), step == steps.stop
            validating = last or step % config.validate_every == 0
            if validating or step % config.log_every == 0:
                scalars = _finite(losses, step)
                figures, pictures = task.validate(state, frozen) if validating else ({}, {})
                logbook.write(step, scalars | figures, pictures)
                if figures:
                    log.info("Step %d: %s", step, ", ".join(f"{k} {v:.3f}" for k, v in figures.items()))
            if stopping or last or step % config.checkpoint_every == 0:
                _finite(losses, step)
                checkpoints.save(state)
            bar.update()
            if stopping and not last:
                raise RunStopped(
                    f"Stopped and saved at step {step}. The same command goes on.", 128 + caught[0]
                )


def _finite(losses: Losses, step: int) -> dict[str, float]:
    values = {name: float(value) for name, value in sorted(jax.device_get(losses).items())}
    for name, value in values.items():
        if not math.isfinite(value):
            raise RunStopped(f"{name} is {value} at step {step}. Earlier checkpoints are kept.", 1)
    return values


@contextmanager
def _progress(steps: range) -> Iterator[tqdm]:
    bar = tqdm(initial=steps.start, total=steps.stop, unit="step", smoothing=0.05, mininterval=2)
    with bar, logging_redirect_tqdm([log] if log.handlers else []):
        yield bar


@contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the step ends and is saved. A second Ctrl-C acts at once."""
    caught: list[int] = []

    def note(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _check(config: ConfigDict) -> None:
    for key in ("num_steps", "batch_size"):
        require(config, key, config[key] is None or config[key] > 0, "at least 1")
    for key in ("epochs", "checkpoint_every", "keep_checkpoints", "log_every", "validate_every", "threads"):
        require(config, key, (config[key] or 0) > 0, "at least 1")
    require(config, "seed", config.seed is not None and 0 <= config.seed < 2**31, "from 0 to 2147483647")
