"""`magjax-check --serve`: a page to drop files on. It reads nothing but uploads, and answers only itself.

The server runs in a thread. The checks have the main one, where Ctrl-C reaches them.
"""

import contextlib
import html
import itertools
import json
import logging
import os
import queue
import re
import secrets
import signal
import socket
import tempfile
import threading
import webbrowser
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forensics_base.errors import Terminated, UsageError, cause
from forensics_core.reports.out_folder import REPORT_FILES, log
from forensics_core.reports.pages import PathShortener, environment
from forensics_core.runner import ATTACHMENTS, Job, Outcome, Result, run
from input_pipeline.media.files import sidecar_of
from magjax_check.checks import CheckAll

MAX_UPLOAD = 2 * 10**9  # bytes
_TOO_LARGE = f"It is larger than {MAX_UPLOAD // 10**9} GB, the limit here. Give it to magjax-check as PATH."
_INCOMPLETE = """
<section class="stopped"><h2>This report is incomplete</h2>
<p>These files had been dropped, and were still to be checked: {}</p></section>"""
_HEADERS = {
    "content-security-policy": "default-src 'self' data: blob: 'unsafe-inline'; frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Case:
    """Holds one tab's files. Each is `waiting`, `checking`, `checked`, then `done` or `failed`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.uploads = folder / "uploads"
        self.out = folder / "out"
        self._files: dict[str, Result] = {}
        self._new: set[str] = set()  # the files that came, or got a sidecar, since the last run began
        self._reported: set[str] = set()
        self._edition = 0
        self._lock = threading.Lock()

    def add(self, name: str, received: Path) -> None:
        """Stores an upload under a name that is no path, and no other file's."""
        plain = Path(re.sub(r"[\x00-\x1f/\\:]", "_", name).strip(". ") or "file")
        stem = plain.stem.encode()[:200].decode(errors="ignore")
        suffix = plain.suffix.encode()[:12].decode(errors="ignore")
        numbered = (f"{stem} ({number}){suffix}" for number in itertools.count(2))
        name = next(n for n in itertools.chain([stem + suffix], numbered) if not (self.uploads / n).exists())
        stored = received.rename(self.uploads / name)
        with self._lock:
            names = [name]
            if suffix.lower() == ".c2pa":  # credentials are not checked, but their picture is checked again
                names = [each for each in self._files if sidecar_of(self.uploads / each) == stored]
            for each in names:
                self._files[each] = {"name": each, "state": "waiting", "error": None}
            self._new.update(names)
            self._reported.difference_update(names)

    def start_run(self) -> list[str]:
        """Returns all names if any file is new, and otherwise none."""
        with self._lock:
            names = list(self._files) if self._new else []
            self._new.clear()
            return names

    def start_file(self, name: str) -> None:
        """Notes which file is being checked."""
        with self._lock:
            for file in self._files.values():
                if file["state"] == "checking":
                    file["state"] = "checked"
            if self._files[name]["state"] == "waiting":
                self._files[name]["state"] = "checking"

    def finish_run(self, errors: Mapping[str, str | None]) -> None:
        """Publishes a run's report. `errors` has every file that is in it."""
        with self._lock:
            for name in REPORT_FILES:  # the next run removes its own at its first result
                (self.folder / name).write_bytes((self.out / name).read_bytes())
            self._edition += 1
            self._reported = errors.keys() - self._new
            for name in self._reported:
                self._files[name] |= {"state": "failed" if errors[name] else "done", "error": errors[name]}

    def fail_run(self, why: str) -> None:
        """Gives up the files that a failed run was to add to the report."""
        with self._lock:
            for name in self._files.keys() - self._reported - self._new:
                self._files[name] |= {"state": "failed", "error": f"{name} could not be checked: {why}."}

    def status(self) -> Result:
        """Returns what the page shows: each file's state, and the credentials that belong to none."""
        with self._lock:
            files = [dict(file) for file in self._files.values()]
            used = {sidecar_of(self.uploads / name) for name in self._files}
            unused = sorted(file.name for file in self.uploads.glob("*.[cC]2[pP][aA]") if file not in used)
            return {"edition": self._edition, "files": files, "unused": unused}

    def report(self) -> dict[str, bytes]:
        """Returns the newest `REPORT_FILES`, marked as incomplete if they lack a dropped file."""
        with self._lock:
            if not self._edition:
                raise HTTPException(404)
            results, page = ((self.folder / name).read_bytes() for name in REPORT_FILES)
            pending = [name for name in self._files if name not in self._reported]
        if pending:
            results = json.dumps(
                json.loads(results) | {"complete": False, "pending": pending}, indent=1
            ).encode()
            notice = _INCOMPLETE.format(html.escape(", ".join(pending)))
            page = page.replace(b"</h1>", b"</h1>" + notice.encode(), 1)
        return {"results.json": results, "report.html": page}

    def other_outputs(self) -> dict[str, Path]:
        """Returns the maps and the report's attachments, by name."""
        files = [*self.out.glob("maps/*"), *self.out.glob(f"{ATTACHMENTS}/*")]
        return {file.relative_to(self.out).as_posix(): file for file in files if file.is_file()}


class _CheckUploads(CheckAll):
    """`magjax-check` on the files of a case."""

    case: Case

    def examine(self, job: Job) -> tuple[Result, Result | None]:
        self.case.start_file(os.path.basename(job.path))
        return super().examine(job)

    def worth_retrying(self, found: Result) -> bool:
        return False  # or each new file would wait for all that failed before it

    def finish(self, outcome: Outcome, draft: Path) -> Result:
        """Each file goes by the name that it came with, also in results.json, and its upload gets no link."""
        folder = json.dumps(f"{self.case.uploads}{os.sep}")[1:-1]
        for key in "results", "cards", "errors", "reading_notes", "pending":
            setattr(outcome, key, json.loads(json.dumps(getattr(outcome, key)).replace(folder, "")))
        if not outcome.with_originals:  # unlike the command's, this results.json is part of a download
            shorten = PathShortener()
            for result in outcome.results:
                result["error"] = result["error"] and shorten(result["error"])
                for finding in result["findings"].values():
                    finding["note"] = shorten(finding["note"])
        outcome.cards = [card | {"original": None} for card in outcome.cards]
        return vars(outcome) | super().finish(outcome, draft)

    def check_new_files(self, case: Case, with_originals: bool) -> None:
        """Brings a case's report up to date. Finished files are not done again."""
        if names := case.start_run():
            self.case = case
            try:
                results = run(self, [case.uploads / name for name in names], case.out, True, with_originals)
                case.finish_run({result["path"]: result["error"] for result in results})
            except Exception as error:  # such as a full disk; the page goes on
                case.fail_run(cause(error))


def serve(port: int, with_originals: bool, **flags: Any) -> int:
    """Serves until Ctrl-C or SIGTERM, or until the terminal closes. Raises `UsageError`."""
    command = _CheckUploads.from_flags(**flags)
    waiting = queue.Queue[Case]()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"--port={port} cannot be used: {cause(error)}.") from error
    port = listener.getsockname()[1]
    with listener, _stopping_in_order(), tempfile.TemporaryDirectory(prefix="magjax-check-") as folder:
        for name in command.active:
            command.prepare(name)
        log.setLevel(logging.ERROR)  # each file's message is on the page
        app = application(Path(folder), port, waiting.put)
        config = uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            address = f"http://127.0.0.1:{port}/"
            print(f"Open {address} and drop files on it. Ctrl-C stops it and deletes them.", flush=True)
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            while True:
                with contextlib.suppress(queue.Empty):  # on Windows, Ctrl-C does not end a wait
                    command.check_new_files(waiting.get(timeout=0.5), with_originals)
        except KeyboardInterrupt:
            return 0
        finally:
            server.should_exit = True
            thread.join()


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


def application(folder: Path, port: int, submit: Callable[[Case], None]) -> ASGIApp:
    """Returns the web application. `submit` is told of each case that has a new file."""
    cases: dict[str, Case] = {}
    template = environment("magjax_check").get_template("serve.html")
    front = template.render(limit=MAX_UPLOAD, too_large=_TOO_LARGE)

    def case_of(request: Request) -> Case:
        if (token := request.path_params["token"]) not in cases:
            raise HTTPException(404, "This page is of an earlier start. Reload it.")
        return cases[token]

    async def new_page(_: Request) -> Response:
        token = secrets.token_urlsafe(16)
        cases[token] = Case(folder / token)
        return RedirectResponse(f"/{token}/", 303)

    async def page(request: Request) -> Response:
        return HTMLResponse(front) if request.path_params["token"] in cases else RedirectResponse("/", 303)

    def status(request: Request) -> Response:
        return JSONResponse(case_of(request).status())

    async def upload(request: Request) -> Response:
        case, length = case_of(request), request.headers.get("content-length")
        if length is None or "transfer-encoding" in request.headers:
            raise HTTPException(411, "An upload must state its size.")
        if int(length) > MAX_UPLOAD:
            raise HTTPException(413, _TOO_LARGE, {"connection": "close"})
        received = case.folder / secrets.token_hex(8)
        try:
            case.uploads.mkdir(parents=True, exist_ok=True)
            with received.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            case.add(request.query_params.get("name", ""), received)
        except (OSError, ClientDisconnect) as error:
            raise HTTPException(507, f"It could not be received: {cause(error)}.") from error
        finally:
            received.unlink(missing_ok=True)
        submit(case)
        return Response(status_code=202)

    def output(request: Request) -> Response:
        case, name = case_of(request), request.path_params["name"]
        if name in REPORT_FILES:
            media_type = "text/html" if name == "report.html" else "application/json"
            return Response(case.report()[name], media_type=media_type)
        if not (file := case.other_outputs().get(name)):
            raise HTTPException(404)
        return FileResponse(file)

    def download(request: Request) -> Response:
        """Sends the report alone if it needs no other file, and otherwise the whole folder."""
        case = case_of(request)
        report, files = case.report(), case.other_outputs()
        if not any(name.startswith(ATTACHMENTS) for name in files):
            saved = {"content-disposition": 'attachment; filename="report.html"'}
            return HTMLResponse(report["report.html"], headers=saved)
        zipped = case.folder / secrets.token_hex(8)
        with zipfile.ZipFile(zipped, "w") as archive:
            for name, content in report.items():
                archive.writestr(name, content)
            for name, path in files.items():
                archive.write(path, name)
        return FileResponse(zipped, filename="report.zip", background=BackgroundTask(zipped.unlink))

    routes = [
        Route("/", new_page),
        Route("/{token}/", page),
        Route("/{token}/status", status),
        Route("/{token}/files", upload, methods=["POST"]),
        Route("/{token}/download", download),
        Route("/{token}/out/{name:path}", output),
    ]
    return _for_itself_only(Starlette(routes=routes), port)


def _for_itself_only(app: ASGIApp, port: int) -> ASGIApp:
    """Any site that the user has open can send requests to this machine, also under a name of its own."""
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *Headers(_HEADERS).raw]
            await send(message)

        answer = app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            own = f"http://{headers.get('host')}"
            other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            if headers.get("host") not in hosts or other_site or headers.get("origin", own) != own:
                answer = Response(
                    f"Type http://127.0.0.1:{port}/ into the address bar.", 403, None, "text/plain"
                )
        await answer(scope, receive, send_with_headers)

    return guarded
