"""Trains and scores a table's cells, of which there is one for each row and seed.

`--out` holds `reproduce.json`, the usual summary and report, each cell's workdir in `runs/ROW/SEED`, its
results in `scores/ROW/SEED.json`, and in `data/` what the table derives from the user's data.
"""

import functools
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
from ml_collections import ConfigDict

from forensics_base.errors import BadFile, RunStopped, UsageError, WorkerDied, cause, is_full_disk
from forensics_base.locations import PathLike, absolute, local, write_json
from forensics_base.parallel import cluster_at
from forensics_base.registry import seen_by_worker
from forensics_core import evaluation
from forensics_core.config import changed_keys, differences, flatten, load_config
from forensics_core.evaluation_flags import as_list
from forensics_core.fast_cpu import on_cpu
from forensics_core.migrations import read_versioned
from forensics_core.reports.out_folder import OutFolder
from forensics_core.reproducing import SCALES, Recipe, Result, Row, Settings, Setup, Table
from forensics_core.reproducing.figures import Run, write_figures
from forensics_core.summary import short_names

if TYPE_CHECKING:
    from forensics_base.cluster import Cluster

RECORD, VERSION = "reproduce.json", 1  # The files in `scores/` have the same version.
_SEEDS = 3
_SCORING_MINUTES = 1.0  # for a row that needs no training
_CPU_SLOWDOWN = 300  # A GPU's matrix rate is some hundred times that of 2 cores.
# These keys change how a run is watched or fed, and not what it learns.
_RUNNING_KEYS = (
    *("seed", "threads", "processes", "keep_checkpoints", "data.validation_examples"),
    *("checkpoint_every", "log_every", "validate_every", "micro_batch_size", "data.data_dir"),
)
log = logging.getLogger("magjax")


@dataclass
class Cell:
    """One row with one seed. A row that needs no training has one cell."""

    name: str
    row: Row
    seed: int
    recipe: Recipe | None  # It has the seed and the user's settings, but no keys that name the data.
    minutes: float
    out: Path

    def config(self, data: Settings) -> ConfigDict | None:
        """Returns the config to train, if there is one."""
        return self.recipe and load_config(self.recipe.config, {**data, **self.recipe.settings})

    def __str__(self) -> str:
        return f"{self.name}, seed {self.seed}" if self.recipe else self.name

    @property
    def model(self) -> Any:
        """What is scored: the run's workdir, or the row's model."""
        return self.out / "runs" / self.name / str(self.seed) if self.recipe else self.row.model

    def stored(self) -> Result:
        """Returns what an earlier start has saved of this cell."""
        return read_versioned(self._file, VERSION) if self._file.is_file() else {"sets": {}}

    def run(self, setup: Setup, train: Callable[[ConfigDict, PathLike], None]) -> dict[str, list[Result]]:
        """Does what is left of training and scoring, and returns the results on each set."""
        config = self.config(setup.training.get(self.row.trains_on, {}))
        saved = self.stored()
        if not saved["sets"] or (self.row.is_users and not config):
            saved = {"config": config and config.to_dict(), "sets": {}}
        elif config and (changed := differences(saved["config"], config, _RUNNING_KEYS)):
            raise UsageError(
                f"It was trained otherwise: {changed[0]}. Delete {self.model} and {self._file}, or choose "
                "another --out."
            )
        if todo := [name for name in setup.sets if name not in saved["sets"]]:
            log.info("\n%s", self)
            started = time.monotonic()
            self._save(saved, running=True)
            try:
                if config:
                    train(config, self.model)
                for name in todo:
                    saved["sets"][name] = setup.sets[name](self.model)
                    self._save(saved, running=True)
            finally:
                saved["seconds"] = round(saved.get("seconds", 0) + time.monotonic() - started)
                self._save(saved, running=False)
                jax.clear_caches()
        return {name: saved["sets"][name] for name in setup.sets}

    @property
    def _file(self) -> Path:
        digest = hashlib.sha256(os.fsencode(self.name)).hexdigest()[:12]
        return self.out / "scores" / (self.name if self.name.isidentifier() else digest) / f"{self.seed}.json"

    def _save(self, content: Result, running: bool) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        write_json(self._file, content | {"version": VERSION, "running": running})


@dataclass(frozen=True)
class Reproducer:
    """A program's tables, and its function that trains a config."""

    package: str
    tables: Mapping[str, Table]
    train: Callable[[ConfigDict, PathLike], None]

    def reproduce(
        self,
        table: str,
        out: PathLike,
        *,
        scale: str | None = None,
        seeds: int | None = None,
        data: Mapping[str, PathLike] | None = None,
        data_dir: PathLike | None = None,
        rows: Sequence[str] = (),
        models: Sequence[PathLike] = (),
        settings: Settings | None = None,
        plan: bool = False,
        cluster: str | None = None,
    ) -> dict[str, Any]:
        """Trains and scores a table's rows, and writes its summary and report. The same call resumes.

        The arguments are the command's flags, and `settings` are its `--config.` keys. Returns the content of
        `reproduce.json`, with the figures under `metrics`. Raises `UsageError`, and `RunStopped` on a signal.
        """
        workers = cluster_at(cluster)
        chosen, out = self._table(table), Path(absolute(local(out)))
        scale = scale or ("cpu" if on_cpu() else "paper")
        seeds = (1 if scale == "smoke" else _SEEDS) if seeds is None else seeds
        if scale not in SCALES or seeds < 1:
            raise UsageError(f"--scale must be one of {', '.join(SCALES)}, and --seeds at least 1.")
        given = _checked_data(chosen, scale, data or {})
        cells = _cells(_chosen_rows(chosen, rows, models), scale, seeds, settings or {}, out)
        print(_plan(chosen, scale, given, cells), flush=True)
        record: Result = {"version": VERSION, "table": table, "scale": scale, "seeds": seeds}
        if plan:
            return record
        if scale != "smoke" and not given:
            raise UsageError(f"The scale {scale} needs data: give --data NAME=DIR. --scale=smoke needs none.")

        files = [*evaluation.FILES, *filter(None, [chosen.layout.rows_file]), RECORD]
        with OutFolder(out, files) as folder, workers as on_cluster:
            record["data"] = _bind(folder, record, given)
            if scale == "smoke":
                given, data_dir = _made_up(chosen, out / "data" / "made_up"), out / "data" / "prepared"
            set_up = functools.partial(chosen.set_up, given, scale, out / "data", data_dir)
            trainer = _Trainer(set_up, self.train)
            setup = trainer.setup
            departures = [*setup.departures, *_departures(cells, scale, setup)]
            cells = [cell for cell in cells if not cell.recipe or cell.row.trains_on in setup.training]
            runs, failed = _run(cells, trainer, on_cluster)
            record |= {"departures": departures, "failed": failed}
            record["seconds"] = {str(cell): cell.stored().get("seconds") for cell in cells}
            arguments, used = [out, *given.values(), *models], {cell.name: cell.row for cell in cells}
            metrics = write_figures(folder.draft, self.package, chosen, setup, used, runs, record, arguments)
            write_json(folder.draft / RECORD, record)
        return record | {"metrics": metrics}

    def add_row(
        self,
        table: str,
        name: str,
        *,
        like: str | None = None,
        settings: Settings | None = None,
        model: Any = None,
    ) -> None:
        """Adds a row that is trained `like` another with other `settings`, or that scores a `model`."""
        rows = self._table(table).rows
        if not name.isidentifier() or (name in rows and not rows[name].is_users):
            raise UsageError(f"Give the row a new name of letters, digits and _, not {name!r}.")
        trained = {each: row for each, row in rows.items() if row.recipes}
        if model is not None and like is None and not settings:
            rows[name] = Row(model=model, is_users=True)
        elif model is None and like in trained:
            recipes = trained[like].recipes.items()
            changed = {
                s: replace(each, settings={**each.settings, **(settings or {})}) for s, each in recipes
            }
            rows[name] = Row(changed, trains_on=trained[like].trains_on, is_users=True)
        else:
            raise UsageError(f"Give the row {name} either a model, or like= one of {', '.join(trained)}.")

    def _table(self, name: str) -> Table:
        if name not in self.tables:
            raise UsageError(f"There is no table {name}. Choose from {', '.join(self.tables)}.")
        return self.tables[name]


@dataclass
class _Trainer:
    """Runs cells. A worker of a cluster sets the table up again, from the files that are there by then."""

    set_up: Callable[[], Setup]
    train: Callable[[ConfigDict, PathLike], None]

    @functools.cached_property
    def setup(self) -> Setup:
        return self.set_up()

    def __call__(self, cell: Cell) -> dict[str, list[Result]]:
        seen_by_worker(cell.out)
        return cell.run(self.setup, self.train)


def _run(
    cells: Sequence[Cell], trainer: _Trainer, cluster: "Cluster | None"
) -> tuple[list[Run], dict[str, str]]:
    """Returns the cells that worked, and the fault of each other one."""
    # A cell during which the process died, as for want of memory, must not keep the others from running.
    cells = sorted(cells, key=lambda cell: bool(cell.stored().get("running")))
    runs, failed = [], {}
    with ExitStack() as stack:
        work: Iterable[Callable[[], Any]] = (functools.partial(trainer, cell) for cell in cells)
        if cluster:
            futures = stack.enter_context(closing(cluster.map(replace(trainer), cells)))
            work = (future.result for future in futures)
        for cell, results in zip(cells, work, strict=True):
            try:
                runs.append(Run(cell.name, cell.seed, cell.model, results()))
                if cluster:
                    log.info("%s is done.", cell)
            except Exception as error:
                if is_full_disk(error) or (isinstance(error, RunStopped) and error.status != 1):
                    raise
                is_ours = isinstance(error, UsageError | BadFile | RunStopped | WorkerDied)
                failed[str(cell)] = str(error) if is_ours else f"{cause(error)}."
                log.warning(
                    "%s failed, and the others go on. %s", cell, failed[str(cell)], exc_info=not is_ours
                )
    return runs, failed


def _checked_data(table: Table, scale: str, data: Mapping[str, PathLike]) -> dict[str, Path]:
    if data and scale == "smoke":
        raise UsageError("--scale=smoke makes up its own data. Leave --data out, or choose another scale.")
    given = {name: Path(absolute(local(path))) for name, path in data.items()}
    for name, path in given.items():
        if name not in table.data and not table.takes(name, path):
            raise UsageError(f"This table takes no data named {name}. Choose from {', '.join(table.data)}.")
        if not path.exists():
            raise UsageError(f"--data {name}={data[name]} does not exist.")
    return given


def _chosen_rows(table: Table, names: Sequence[str], models: Sequence[PathLike]) -> dict[str, Row]:
    """Returns the rows to run. The floors are always among them, and come last."""
    if unknown := [name for name in as_list(names) if name not in table.rows]:
        raise UsageError(f"This table has no row {unknown[0]}. Choose from {', '.join(table.rows)}.")
    floors, paths = table.layout.floors, list(dict.fromkeys(map(os.fspath, as_list(models))))
    wanted = dict.fromkeys(as_list(names) or table.rows)
    rows = [(name, table.rows[name]) for name in wanted if name not in floors]
    rows += zip(short_names(paths), (Row(model=path, is_users=True) for path in paths), strict=True)
    rows += [(name, table.rows[name]) for name in floors]
    evaluation.check_distinct([name for name, _ in rows])
    return dict(rows)


def _cells(rows: Mapping[str, Row], scale: str, seeds: int, settings: Settings, out: Path) -> list[Cell]:
    """Returns the cells seed by seed, so that a whole table exists as early as it can."""
    cells, unused = [], set(settings)
    for seed in range(seeds):
        for name, row in rows.items():
            if not row.recipes:
                minutes = 0.1 if scale == "smoke" else _SCORING_MINUTES
                cells += [] if seed else [Cell(name, row, 0, None, minutes, out)]
                continue
            recipe = row.recipes[scale]
            planned = load_config(recipe.config, recipe.settings)
            own = {key: settings[key] for key, _ in flatten(planned) if key in settings}
            unused -= own.keys()
            config = load_config(recipe.config, {**recipe.settings, **own})
            recipe = replace(recipe, settings={**recipe.settings, **own, "seed": config.seed + seed})
            minutes = recipe.minutes * (_CPU_SLOWDOWN if scale == "paper" and on_cpu() else 1)
            if planned.num_steps and config.num_steps:
                minutes *= config.num_steps / planned.num_steps
            cells.append(Cell(name, row, config.seed + seed, recipe, minutes, out))
    if unused:
        raise UsageError(f"No row's config has the key {min(unused)}.")
    return cells


def _plan(table: Table, scale: str, given: Mapping[str, Path], cells: Sequence[Cell]) -> str:
    """Returns the plan's text: what will be done with which data, and how long that may take."""
    lines = [f"Plan: {table.title}, at the scale {scale}.", "", "Data:"]
    if scale == "smoke":
        lines[-1] += " made up."
    else:
        for name in {**table.data, **given}:
            lines.append(f"  {name}: {given.get(name) or f'not given ({table.data[name]})'}")
    lines += ["", "Rows:"]
    left = [cell for cell in cells if not cell.stored()["sets"]]
    for name, one in {cell.name: cell for cell in cells}.items():
        count, todo = (sum(cell.name == name for cell in each) for each in (cells, left))
        work = "no training"
        if config := one.config({}):
            length = f"{config.num_steps} steps" if config.num_steps else f"{config.epochs} epochs"
            work = f"{count} × {length} of {one.row.recipes[scale].config}"
        lines.append(f"  {name}: {work}; {_duration(todo * one.minutes) if todo else 'done'}")
    machine = "one recent GPU" if scale == "paper" and not on_cpu() else "2 cores"
    total = _duration(sum(cell.minutes for cell in left))
    lines += ["", f"Time: a rough estimate is {total} on {machine}. The same command resumes."]
    return "\n".join(lines)


def _duration(minutes: float) -> str:
    for unit, length in ("days", 1440), ("hours", 60):
        if minutes >= 2 * length:
            return f"{minutes / length:,.0f} {unit}"
    return f"{minutes:.0f} minutes" if minutes >= 1.5 else f"{60 * minutes:.0f} seconds"


def _bind(folder: OutFolder, record: Result, given: Mapping[str, Path]) -> dict[str, Any]:
    """Refuses a folder whose cells are of another table, scale or data. Sets and seeds may be added."""
    file = folder.hidden / RECORD
    data = {name: _extent(path, folder.path) for name, path in given.items()}
    earlier: Result = record | {"data": {}}
    if any((folder.path / "scores").glob("*/*.json")) and file.is_file():
        earlier = read_versioned(file, VERSION)
    known = earlier["data"]
    changed = [f"its {key} is {earlier[key]}" for key in ("table", "scale") if earlier[key] != record[key]]
    changed += [f"its {name} had other files" for name in data if name in known and known[name] != data[name]]
    if changed:
        raise UsageError(f"{folder.path} holds another reproduction: {changed[0]}. Choose another --out.")
    write_json(file, record | {"data": known | data})
    return data


def _extent(path: Path, out: Path) -> dict[str, int]:
    """Returns how many files and bytes a set has, so that a later start notices a change."""
    files = [path] if path.is_file() else [file for file in path.rglob("[!.]*") if out not in file.parents]
    sizes = [file.stat().st_size for file in files if file.is_file()]
    return {"files": len(sizes), "bytes": sum(sizes)}


def _made_up(table: Table, folder: Path) -> dict[str, Path]:
    """Writes the data of `smoke` once, since files with new dates would be prepared again."""
    index = folder / "index.json"
    if not index.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        written = table.made_up(folder)
        write_json(index, {name: str(path.relative_to(folder)) for name, path in written.items()})
    return {name: folder / path for name, path in json.loads(index.read_bytes()).items()}


def _departures(cells: Iterable[Cell], scale: str, setup: Setup) -> Iterator[str]:
    """Says where each row leaves its published recipe, by comparing the two configs."""
    if scale == "smoke":
        yield "The data is made up and the runs have a few steps, so the figures mean nothing."
    for name, cell in {cell.name: cell for cell in cells}.items():
        if cell.row.departure:
            yield f"{name}: {cell.row.departure}"
        if not (config := cell.config({})):
            continue
        if cell.row.trains_on not in setup.training:
            yield f"{name} is left out, since it trains on {cell.row.trains_on}, and none were given."
            continue
        paper = cell.row.recipes["paper"]
        published, now = load_config(paper.config, paper.settings), dict(flatten(config))
        free = [*_RUNNING_KEYS, *setup.training[cell.row.trains_on]]
        if changed := changed_keys(published.to_dict(), config, free):
            keys = "; ".join(f"{key} {_shown(now[key])} ({_shown(value)})" for key, value in changed.items())
            yield f"{name} has other settings than at the scale paper, whose values are in brackets: {keys}."


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return "unset" if value in (None, "") else str(value)
