"""The one training loop. A task hands it a state, a pure step, examples and a validation."""

import logging
import math
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from forensics_base.errors import RunStopped, UsageError
from forensics_base.interrupts import abandoned
from forensics_base.locations import Location, PathLike, absolute
from forensics_base.progress import progress_bar
from forensics_base.registry import Decorated, Registry
from forensics_core import devices, fine_tuning, process, trained_on
from forensics_core.calibration import gives_flags
from forensics_core.checkpoints import Checkpoints
from forensics_core.config import (
    differences,
    make_absolute,
    require,
    require_choice,
    require_sane_numbers,
    with_defaults,
)
from forensics_core.defaults import PROGRAMS
from forensics_core.fast_cpu import DTYPES, on_cpu
from forensics_core.honest_files import Calibrator
from forensics_core.layers import Tree
from forensics_core.logbook import Logbook, Profiler
from forensics_core.models import SavedModel
from forensics_core.optimisers import Losses, TrainState
from forensics_core.workdir import Workdir
from input_pipeline.batches import Examples, batches, most_processes

Validation = tuple[dict[str, float], dict[str, np.ndarray]]  # figures, and uint8 (H, W, 3) pictures
log = logging.getLogger("magjax")


@dataclass(frozen=True)
class Task:
    """Everything that the loop needs to train one model."""

    init: Callable[[jax.Array, Tree], TrainState]  # from a random key and the frozen weights
    step: devices.Step
    examples: Examples
    validate: Callable[[TrainState, Tree], Validation] = lambda *_: ({}, {})
    frozen: Tree = field(default_factory=dict)  # weights that are neither trained nor saved
    facts: Mapping[str, Any] = field(default_factory=dict)  # what the model's shape takes from the data
    tied_to_facts: tuple[str, ...] = ()  # the path of weights to renew if `data.start` has other facts


@dataclass(frozen=True)
class TaskKind:
    """What is registered for one value of a config's `task`."""

    build: Callable[[ConfigDict], Task]  # it checks the config before it opens any data
    command: str  # the one that uses the trained model
    paths: tuple[str, ...]  # the keys under `data` that name files
    free: tuple[str, ...] = ()  # the keys that may change between starts, beside those of every task
    under_one: tuple[str, ...] = ()  # the endings of the task's own keys that must be under 1
    read: Callable[[str], SavedModel] | None = None  # It reads `data.start`, if the task has named models.
    calibrator: Calibrator | None = None  # if the model flags files


class Tasks(Registry[TaskKind]):
    """The tasks of one program. `example` is a config file to start from."""

    def __init__(self, program: str, example: str, modules: Mapping[str, str]) -> None:
        super().__init__("task", modules)
        self._program = program
        self._example = example

    def task(self, name: str, **fields: Any) -> Callable[[Decorated], Decorated]:
        """Returns a decorator that registers a `TaskKind` from its `build` and these other fields."""
        fields["paths"] = tuple(dict.fromkeys((*fields["paths"], "start")))
        fields.setdefault("read", lambda model: SavedModel.read(model, [name]))
        return self.register(name, lambda build: TaskKind(build, **fields))

    def train(self, config: ConfigDict, workdir: PathLike) -> None:
        """Trains the config's task. The config itself is left as it is."""
        config = with_defaults(config)
        if config.task not in self:
            if config.task in PROGRAMS:
                advice = f"Its task is {config.task}, so give it to {PROGRAMS[config.task]}"
            else:
                advice = f"Set its task to one of {', '.join(self)}, or start from a copy of {self._example}"
            raise UsageError(f"This is no {self._program} config. {advice}.")
        kind = self[config.task]
        require_sane_numbers(
            config, ("dropout", "momentum", "beta1", "beta2", "average_decay", *kind.under_one)
        )
        make_absolute(config.data, kind.paths)
        if kind.calibrator:
            rate = config.false_alarms
            require(config, "false_alarms", not rate or 0.001 <= rate <= 0.5, "0, or from 0.001 to 0.5")
        run(config, workdir, kind)


def total_steps(config: ConfigDict, examples: Examples) -> int:
    """Returns the length of the whole run."""
    return config.num_steps or math.ceil(config.epochs * examples.count / config.batch_size)


def first_state(task: Task, key: jax.Array, frozen: Tree) -> TrainState:
    """Returns the state of a new run. Optimising the code that draws it would take longer than running it."""
    return jax.jit(task.init, compiler_options={"xla_backend_optimization_level": 0})(key, frozen)


def run(config: ConfigDict, folder: PathLike, kind: TaskKind) -> None:
    """Trains to the end, going on from the folder's last checkpoint. Fills in `config.batch_size`.

    Raises `UsageError` before anything is written, and `RunStopped` on a signal or a loss that is not finite.
    """
    _check(config)
    workdir = Workdir(folder)
    with ExitStack() as stack:
        with devices.hosts_together():
            start = kind.read(config.data.start).for_training() if kind.read and config.data.start else None
            if start:
                fine_tuning.adopt_keys(config, start, workdir.begun_config())
            workdir.resolve(config, jax.device_count(), (*kind.free, "false_alarms"))
            devices.check_batch_size(config.batch_size)
            task = kind.build(fine_tuning.with_own_encoder(config, workdir))
            key = jax.random.key(config.seed)
            shapes = jax.eval_shape(task.init, key, task.frozen)
            if start:
                renewed = task.tied_to_facts if differences(start.facts, ConfigDict(task.facts), ()) else ()
                taken = fine_tuning.start_weights(shapes, start, config, renewed)
        with devices.hosts_together():
            if devices.is_first_host():
                inherited = start.calibration if start else None
                stack.enter_context(workdir.claim(config, task.facts, task.examples.count, inherited))
                trained_on.record(config, workdir.path, task.examples.count)
        checkpoints = stack.enter_context(closing(Checkpoints(workdir.checkpoints)))
        frozen = devices.place(task.frozen)
        state = checkpoints.resume(shapes, config.keep_checkpoints) or first_state(task, key, frozen)
        if start and not state.step:
            state = fine_tuning.with_weights(state, taken)
        steps = range(int(state.step), total_steps(config, task.examples))
        if steps:
            log.info(
                "%s %s: %d steps of batch %d on %d × %s.",
                f"Resuming at step {steps.start} in" if steps.start else "Training in",
                *(folder, steps.stop, config.batch_size, jax.device_count(), jax.devices()[0].device_kind),
            )
            state = devices.place(state)
            process.tidy_heap()
            state = _train(config, task, state, frozen, steps, checkpoints, workdir.path)
        else:
            log.info("%s is at step %d, so there is nothing left to train.", folder, steps.start)
        with devices.hosts_together():
            if kind.calibrator and devices.is_first_host():
                _calibrate(workdir, state, start, kind.calibrator)


def _train(
    config: ConfigDict,
    task: Task,
    state: TrainState,
    frozen: Tree,
    steps: range,
    checkpoints: Checkpoints,
    folder: Location,
) -> TrainState:
    log.info("The first step is compiled, which can take a minute or two.")
    advance = devices.compile_step(task.step)
    logbook = Logbook(folder, steps.start) if devices.is_first_host() else None
    profiler = Profiler(folder, config.profile_steps if logbook else 0)
    source = batches(
        task.examples,
        seed=config.seed,
        batch_size=config.batch_size,
        steps=steps,
        threads=config.threads,
        processes=config.processes or (1 if on_cpu() else most_processes(task.examples, config.batch_size)),
        host=jax.process_index(),
        hosts=jax.process_count(),
    )
    # Agreeing on a stop makes the hosts wait for each other, so they do not ask at every step.
    ask_every = 1 if jax.process_count() == 1 else 10
    look = {"initial": steps.start, "smoothing": 0.05, "mininterval": 2, "leave": True}
    with (
        _catching_signals() as caught,
        source as made,
        devices.placed_ahead(made, len(steps)) as stream,
        progress_bar(steps.stop, None, "step", disable=not logbook, **look) as bar,
    ):
        for step, batch in enumerate(profiler.watch(stream), start=steps.start + 1):
            state, losses = advance(state, frozen, batch)
            if on_cpu():  # There a second step in flight would take as much memory again.
                jax.block_until_ready(state)
            _finite(profiler.latest, step - 1)  # It is a step late, so the device never waits for it.
            profiler.latest = losses
            last = step == steps.stop
            stopping = step % ask_every == 0 and devices.any_host(bool(caught) or abandoned.is_set())
            validating = last or step % config.validate_every == 0
            if validating or step % config.log_every == 0:
                scalars = _finite(losses, step)
                if logbook:
                    figures, pictures = _validated(task, state, frozen) if validating else ({}, {})
                    logbook.write(step, scalars | figures, pictures)
                    if figures:
                        log.info("Step %d: %s", step, ", ".join(f"{k} {v:.3f}" for k, v in figures.items()))
            if stopping or last or step % config.checkpoint_every == 0:
                _finite(losses, step)
                if logbook:
                    logbook.flush()
                checkpoints.save(state, wait=stopping or last)
            if validating or step == steps.start + 1 or step % config.checkpoint_every == 0:
                process.tidy_heap()
            bar.update()
            if stopping and not last:
                status = 128 + (caught[0] if caught else signal.SIGTERM)
                raise RunStopped(f"Stopped and saved at step {step}. The same command goes on.", status)
    return state


def _calibrate(workdir: Workdir, state: TrainState, start: SavedModel | None, calibrator: Calibrator) -> None:
    """Calibrates the last step, unless an earlier start of the run has."""
    step, record = int(state.step), workdir.read()
    if not gives_flags(before := workdir.calibration(step)):
        weights, folder = jax.device_get(state.weights), absolute(workdir.path)
        saved = SavedModel(record["config"], record["facts"], step, weights, before, folder)
        workdir.store_calibration(step, calibrator.at_the_end(saved, start))


def _validated(task: Task, state: TrainState, frozen: Tree) -> Validation:
    """Validates. Bad held-out files give only a warning, since stopping would lose the unsaved steps."""
    try:
        return task.validate(state, frozen)
    except UsageError as error:
        log.warning("There are no validation figures. %s", error)
        return {}, {}


def _finite(losses: Losses, step: int) -> dict[str, float]:
    """Returns the losses as numbers, or stops the run at the first that is not finite."""
    values = {name: float(value) for name, value in sorted(jax.device_get(losses).items())}
    for name, value in values.items():
        if not math.isfinite(value):
            raise RunStopped(f"{name} is {value} at step {step}. Earlier checkpoints are kept.", 1)
    return values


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
    if "validation_examples" in config.get("data", ()):
        require(config, "data.validation_examples", config.data.validation_examples > 0, "at least 1")
    require(config, "seed", config.seed is not None and 0 <= config.seed < 2**31, "from 0 to 2147483647")
    require_choice(config, "compute_dtype", DTYPES)
