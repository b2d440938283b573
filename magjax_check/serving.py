"""`magjax-check --serve`. The checks have the main thread, where Ctrl-C reaches them."""

import contextlib
import json
import logging
import os
import queue
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvicorn

from forensics_base.errors import Terminated, UsageError, cause
from forensics_core.reports.outputs import log
from forensics_core.reports.per_file import Job, Outcome, Result
from forensics_core.reports.runner import run
from magjax_check.command import Check
from magjax_check.web import Desk, application


class _Served(Check):
    desk: Desk

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        self.desk.begin(os.path.basename(job.path))
        return super().examine(job)

    def worth_retrying(self, found: Result) -> bool:
        return False  # or each new file would wait for all that failed before it

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        """Each file goes by the name that it came with, also in messages, and its upload gets no link."""
        folder = json.dumps(f"{self.desk.uploads}{os.sep}")[1:-1]
        vars(outcome).update(json.loads(json.dumps(vars(outcome)).replace(folder, "")))
        outcome.cards = [card | {"original": None} for card in outcome.cards]
        return vars(outcome) | super().finish(outcome, draft)


def serve(port: int, **flags: Any) -> int:
    """Until Ctrl-C or SIGTERM, or until the terminal closes. Raises `UsageError`."""
    command, waiting = _Served.of(**flags), queue.Queue[Desk]()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"--port={port} cannot be used: {cause(error)}.") from error
    port = listener.getsockname()[1]
    with listener, _stopping_in_order(), tempfile.TemporaryDirectory(prefix="magjax-check-") as folder:
        for name in command.checks.split(","):
            command.prepare(name)
        log.setLevel(logging.ERROR)  # each file's message is on the page
        app = application(Path(folder), port, waiting.put)
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            address = f"http://127.0.0.1:{port}/"
            print(
                f"Open {address} and drop files on it. Ctrl-C stops it, and deletes the uploads.", flush=True
            )
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            while True:
                with contextlib.suppress(queue.Empty):  # on Windows, Ctrl-C does not end a wait
                    _work(command, waiting.get(timeout=0.5))
        except KeyboardInterrupt:
            return 0
        finally:
            server.should_exit = True
            thread.join()


def _work(command: _Served, desk: Desk) -> None:
    """Finished files are not done again."""
    if names := desk.to_check():
        command.desk = desk
        try:
            results = run(command, [desk.uploads / name for name in names], desk.out, resume=True)
            errors = {result["path"]: result["error"] for result in results}
        except Exception as error:  # such as a full disk; the page goes on
            errors = {
                name: f"{name} could not be checked: {cause(error)}." for name in desk.unfinished(names)
            }
        desk.finish(errors)


@contextlib.contextmanager
def _stopping_in_order() -> Iterator[None]:
    """By default these signals end the process at once, which would leave the uploads behind."""

    def stop(number: int, _: object) -> None:
        raise Terminated(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
