"""Turns a run's inputs into entries of its journal: in this process, in worker processes, or on a cluster."""

import functools
import hashlib
import itertools
import os
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from forensics_base.errors import BadFile, UsageError, WorkerDied, cause, is_full_disk
from forensics_base.parallel import in_order, workers
from forensics_base.progress import warning_once
from forensics_base.registry import Portable, seen_by_worker
from forensics_core import batching, process
from forensics_core.command import Command, Job, Result
from forensics_core.reports.out_folder import Entry, OutFolder, digest, log
from forensics_core.reports.pages import PictureFile
from input_pipeline.items import size_and_time
from input_pipeline.media.archives import Input

if TYPE_CHECKING:
    from forensics_base.cluster import Cluster

_UPCOMING = 15
_MOST_IN_A_GROUP, _LARGEST_GROUP = 16, 4 * 10**6  # A worker gets this many files, or bytes, at a time.
_FILES_FOR_A_PROCESS, _MEMORY_FOR_A_PROCESS = 4, 2 * 10**9  # A process takes some seconds to start.

Task = tuple[Input, str]  # an input, and the place of its outputs


@dataclass(frozen=True)
class Style:
    """What a run keeps of each file beside its result. The fields are those of a `Job`."""

    crowded: bool = False
    with_originals: bool = False
    scores_only: bool = False


class Examiner:
    """Loads a command's models, and examines inputs wherever that is fastest or the user has asked."""

    def __init__(
        self, command: Command, folder: OutFolder, cluster: "Cluster | None", style: Style, count: int
    ) -> None:
        """`count` is the number of inputs. Raises `UsageError`."""
        self._command, self._style, self._folder, self._cluster = command, style, folder, cluster
        with batching.collecting() as self._networks:
            command.load()
            self._shares = not cluster and _processes_for(count) > 1 and batching.has_devices_to_share()
            if self._shares:
                command.load_the_rest()

    def entries(
        self, tasks: Iterable[Task], count: int, pictures: PictureFile, room: int = 0
    ) -> Generator[Entry, None, None]:
        """Yields each task's entry in order, with its files in the draft and its pictures in `pictures`.

        `room` is how many bytes of attachments the page can still hold.
        """
        if self._cluster and count:
            return self._from_workers(tasks, count, pictures, room)
        if self._shares and self._networks and _processes_for(count) > 1:
            try:
                Portable(_remade(self._command))  # This raises if the command cannot be pickled.
                return self._from_workers(tasks, count, pictures, room)
            except UsageError as error:
                log.info("The files are examined one at a time. %s", error)
        return _examine_each(self._command, self._style, tasks, lambda: self._folder.draft, pictures, room)

    def _from_workers(
        self, tasks: Iterable[Task], count: int, pictures: PictureFile, room: int
    ) -> Generator[Entry, None, None]:
        scratch = self._folder.unpacked / "workers"
        scratch.mkdir(parents=True, exist_ok=True)
        worker = _Worker(_remade(self._command), self._style, scratch, room // count)
        if cluster := self._cluster:
            groups = _grouped(tasks, count // cluster.size())
            results = _on_cluster(cluster, worker, groups, self._command.blank())
        else:
            processes = _processes_for(count)
            results = _in_processes(processes, worker, _grouped(tasks, count // processes), self._networks)
        with closing(results):
            for done in results:
                for address in done.pictures:
                    pictures.add(address)
                if done.draft:
                    self._folder.take_as_draft(done.draft)
                yield done.entry


def _processes_for(count: int) -> int:
    """Returns how many worker processes are worth starting for `count` inputs."""
    if count < 2 * _FILES_FOR_A_PROCESS:
        return 1
    import psutil

    cores, memory = max((os.cpu_count() or 1) - 2, 2), psutil.virtual_memory().available
    return min(cores, count // _FILES_FOR_A_PROCESS, memory // _MEMORY_FOR_A_PROCESS)


def _remade(command: Command) -> Callable[[], Command]:
    """Returns a function that makes the same command again, without its loaded models."""
    return functools.partial(type(command), **command.flags())


def _grouped(tasks: Iterable[Task], for_each_worker: int) -> Iterator[list[Task]]:
    """Groups small files, since a scheduler takes a millisecond for each thing that it hands out."""
    group, size = [], 0
    for task in tasks:
        group.append(task)
        size += size_and_time(Path(task[0].path))[0]
        if len(group) >= min(for_each_worker // 4, _MOST_IN_A_GROUP) or size >= _LARGEST_GROUP:
            yield group
            group, size = [], 0
    if group:
        yield group


class _Done(NamedTuple):
    """What a worker has made of one input."""

    entry: Entry
    draft: Path | None = None  # the folder with its output files
    pictures: Sequence[bytes] = ()


@dataclass
class _Worker:
    """Examines groups of tasks in another process, which loads the models at its first call."""

    make_command: Callable[[], Command]
    style: Style
    scratch: Path  # a folder under --out
    room: int  # Each file gets this much, since no worker knows what the others have taken.
    devices: batching.Address | None = None

    @functools.cached_property
    def _command(self) -> Command:
        seen_by_worker(self.scratch)
        process.keep_freed_memory(process.UP_TO_FOR_FILES)
        with batching.collecting() as networks:
            (command := self.make_command()).load()
            if self.devices:
                command.load_the_rest()
                self.devices.take_over(networks)
        return command

    def __call__(self, tasks: list[Task]) -> list[_Done]:
        command, drafts = self._command, list[Path]()
        pictures = PictureFile(self.scratch / f"{uuid.uuid4().hex}.pictures")

        def new_draft() -> Path:
            drafts.append(self.scratch / uuid.uuid4().hex)
            if not self.style.scores_only:
                drafts[-1].mkdir()
            return drafts[-1]

        done = []
        for entry in _examine_each(command, self.style, tasks, new_draft, pictures, self.room * len(tasks)):
            addresses = [pictures.source(handle).encode() for handle in entry["pictures"]]
            done.append(_Done(entry, None if self.style.scores_only else drafts[-1], addresses))
        pictures.path.unlink(missing_ok=True)
        return done


def _on_cluster(
    cluster: "Cluster", worker: _Worker, groups: Iterable[list[Task]], blank: Result
) -> Generator[_Done, None, None]:
    with closing(cluster.map(worker, groups, lambda group: [[task] for task in group])) as futures:
        for future in futures:
            try:
                yield from future.result()
            except WorkerDied as error:
                ((each, place),) = error.item
                yield _Done(_entry(each.name, place, blank, f"{each.name}: {error}"))


def _in_processes(
    count: int, worker: _Worker, groups: Iterable[list[Task]], networks: Sequence[batching.Network]
) -> Generator[_Done, None, None]:
    warn_once = warning_once()
    with batching.sharing_devices(networks) as worker.devices, workers(Portable(worker), count) as submit:
        try:
            for future in in_order(submit, groups, 8 * count):
                group, warnings = future.result()
                for warning in warnings:
                    warn_once(warning)
                yield from group
        except BrokenExecutor as error:
            raise UsageError("A worker process died, perhaps for want of memory. Add --resume.") from error


def _examine_each(
    command: Command,
    style: Style,
    tasks: Iterable[Task],
    draft: Callable[[], Path],
    pictures: PictureFile,
    room: int,
) -> Generator[Entry, None, None]:
    tasks = iter(tasks)
    waiting = deque(itertools.islice(tasks, _UPCOMING + 1))
    while waiting:
        each, place = waiting.popleft()
        job = Job(
            each.path,
            place,
            draft(),
            pictures,
            upcoming=[later.path for later, _ in waiting],
            room=room,
            member=None if each.name == each.source else each,
            **vars(style),
        )
        yield _examine(command, job, each) | {"taken": room - job.room}
        room = job.room
        waiting += itertools.islice(tasks, 1)


def _examine(command: Command, job: Job, each: Input) -> Entry:
    """Returns the journal's entry. `--resume` keeps it only if it has the input's `sha256` and `stamp`."""
    try:
        if each.fault or not os.path.lexists(job.path):
            raise BadFile(each.fault or f"{job.path} does not exist.")
        before, sides = size_and_time(Path(job.path)), side_digests(command, job.path)
        found, card = job.named(command.examine(job))
        entry = _entry(job.name, job.place, found, note=job.note)
        entry |= {"pictures": job.handles, "side_files": sides}
        if card is not None:  # The digest comes last, so that a file past a limit is refused at once.
            entry["card"] = card | {"sha256": job.sha256}
        else:
            _discard_outputs(job)
        if not command.worth_retrying(found) and before == size_and_time(Path(job.path)):
            entry |= {"sha256": job.sha256, "stamp": job.sha256 and stamp(each, sides)}
        return entry
    except Exception as error:
        if is_full_disk(error) or isinstance(error, UsageError):
            raise
        _discard_outputs(job)
        sentence = str(error) if isinstance(error, BadFile) else f"{job.path} failed: {cause(error)}."
        return _entry(job.name, job.place, command.blank(), each.fault or job.named(sentence), job.note)


def _entry(name: str, place: str, found: Result, error: str | None = None, note: str | None = None) -> Entry:
    """Returns an entry that `--resume` does not keep. `note` says how the file was decoded."""
    notes = " ".join(filter(None, (found.get("note"), note))) or None
    result = {"path": name, "error": error, **found, "note": notes}
    nothing = dict.fromkeys(("sha256", "stamp", "card"))
    return nothing | {"place": place, "pictures": [], "taken": 0, "note": note, "result": result}


def _discard_outputs(job: Job) -> None:
    if not job.scores_only:
        shutil.rmtree(job.draft, ignore_errors=True)
        job.draft.mkdir(exist_ok=True)


def side_digests(command: Command, path: str) -> list[str]:
    """Returns the digests of all else that an input's result depends on."""
    files = (file for file in command.side_files(path) if os.access(file, os.R_OK))
    return [*map(digest, files), *command.side_state()]


def stamp(each: Input, sides: Sequence[str]) -> str:
    """Returns a text that changes when an input or its `side_digests` do. It does not read the input."""
    return hashlib.sha256(ascii((size_and_time(Path(each.source)), sides)).encode()).hexdigest()[:16]


def say_faults(entry: Entry) -> None:
    """Logs an entry's error, and its note on how the file was decoded."""
    result = entry["result"]
    for line in filter(None, (result["error"], entry["note"] and f"{result['path']}: {entry['note']}")):
        log.warning("%s", line)
