"""`magjax-check --serve`: a page to drop files on. It reads nothing but uploads, and answers only itself.

The server runs in a thread. The checks have the main one, where Ctrl-C reaches them.
"""

import contextlib
import json
import logging
import os
import signal
import socket
import tempfile
import threading
import webbrowser
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import psutil
import uvicorn
from filelock import FileLock, Timeout
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forensics_base.errors import Terminated, UsageError, cause
from forensics_base.interrupts import Interrupts
from forensics_base.locations import PathLike, local
from forensics_core.command import ATTACHMENTS
from forensics_core.reports.out_folder import log
from forensics_core.reports.pages import environment, render
from magjax_check.cases import FILE, ORIGINAL, Case, CaseDeleted, Cases
from magjax_check.casework import Casework, CheckUploads

MAX_UPLOAD = 2 * 10**9  # bytes
_TOO_LARGE = f"It is larger than {MAX_UPLOAD // 10**9} GB, the limit here. Give it to magjax-check as PATH."
_NOT_OPEN = "This case is no longer open."
_HEADERS = {
    "content-security-policy": "default-src 'self' data: blob: 'unsafe-inline'; frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_CONNECTIONS = Path("/proc/net/tcp"), Path("/proc/net/tcp6")


def serve(port: int, with_originals: bool, cases: PathLike | None = None, **flags: Any) -> int:
    """Serves until Ctrl-C or SIGTERM, or until the terminal closes. Raises `UsageError`.

    The cases are kept in the folder `cases`. Without one they are deleted at the end.
    """
    command = CheckUploads.from_flags(**flags)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"--port={port} cannot be used: {cause(error)}.") from error
    port = listener.getsockname()[1]
    with listener, _stopping_in_order(), _folder_of(cases) as folder, contextlib.ExitStack() as stack:
        work = Casework(command, with_originals)
        stack.callback(os.umask, os.umask(0o077))  # From here on, only the user can read what is written.
        opened = Cases(folder, bool(command.archives), work.settings)
        log.setLevel(logging.ERROR)  # Each file's message is on the page.
        app = application(opened, work, port, None if cases is None else folder)
        config = uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            address = f"http://127.0.0.1:{port}/"
            fate = "and deletes them" if cases is None else f"and they stay in {cases}"
            print(f"Open {address} and drop files on it. Ctrl-C stops it, {fate}.", flush=True)
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            with Interrupts() as interrupts:
                while True:
                    opened.changed.clear()
                    with interrupts.allowed():
                        if not sum(map(work.step, list(opened.by_token.values()))):  # Cases take turns.
                            opened.changed.wait(1)  # On Windows, Ctrl-C does not end a wait.
        except KeyboardInterrupt:
            return 0
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def _folder_of(cases: PathLike | None) -> Iterator[Path]:
    """Yields the folder that `--cases` names, locked, or else a temporary one."""
    with contextlib.ExitStack() as stack:
        if cases is None:
            cases = stack.enter_context(tempfile.TemporaryDirectory(prefix="magjax-check-"))
        elif not os.fspath(cases):
            raise UsageError("--cases needs the name of a folder.")
        folder = local(cases).absolute()
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / ".lock", mode=0o600, blocking=False))
        except Timeout:
            raise UsageError(f"Another magjax-check is using {cases}. Open its page, or stop it.") from None
        except OSError as error:
            raise UsageError(f"--cases={cases} cannot be written: {cause(error)}.") from error
        yield folder


@contextlib.contextmanager
def _stopping_in_order() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into an exception, since ending at once would leave the uploads behind."""

    def stop(number: int, _: object) -> None:
        raise Terminated(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def application(cases: Cases, work: Casework, port: int, kept_in: Path | None) -> ASGIApp:
    """Returns the web application. `kept_in` is the folder of `--cases`."""
    about = work.about() | {"limit": MAX_UPLOAD, "too_large": _TOO_LARGE, "kept_in": kept_in}

    def case_of(request: Request) -> Case:
        if not (case := cases.by_token.get(request.path_params["token"])):
            raise HTTPException(404, _NOT_OPEN)
        return case

    def new_page(_: Request) -> Response:
        return RedirectResponse(f"/{cases.new().token}/", 303)

    def page(request: Request) -> Response:
        """Sends a case's page. That of an empty case is the first page, and lists the others."""
        if not (case := cases.by_token.get(request.path_params["token"])):
            return RedirectResponse("/", 303)
        pages = environment("magjax_check")
        listing = not case.title and not _is_another_account(request.scope["client"][1], port)
        others = {"cases": cases.listed() if listing else [], "errors": cases.unread if listing else []}
        return HTMLResponse(b"".join(_encoded(render(pages, "serve.html", str, **about, **others))))

    def status(request: Request) -> Response:
        case = case_of(request)
        unchanged = request.query_params.get("known") == str(case.edition)
        return Response(status_code=204) if unchanged else _json(case.status())

    def rename(request: Request) -> Response:
        case_of(request).rename(request.query_params.get("name", ""))
        return Response(status_code=204)

    def delete(request: Request) -> Response:
        cases.delete(case_of(request))
        return Response(status_code=204)

    async def upload(request: Request) -> Response:
        case, query, length = case_of(request), request.query_params, request.headers.get("content-length")
        if length is None or "transfer-encoding" in request.headers:
            raise HTTPException(411, "An upload must state its size.")
        if int(length) > MAX_UPLOAD:
            raise HTTPException(413, _TOO_LARGE, {"connection": "close"})
        received = await run_in_threadpool(case.scratch)
        try:
            with received.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            with contextlib.suppress(KeyError, ValueError, OverflowError):  # A comparison shows this date.
                os.utime(received, (int(query["modified"]) / 1000,) * 2)
            role = ORIGINAL if query.get("role") == ORIGINAL else FILE
            added = await run_in_threadpool(case.add, query.get("name", ""), role, received)
        except (OSError, ClientDisconnect) as error:
            raise HTTPException(507, f"It could not be received: {cause(error)}.") from error
        finally:
            received.unlink(missing_ok=True)
        cases.changed.set()
        return JSONResponse({"number": added.number}, 202)

    def remove(request: Request) -> Response:
        case_of(request).remove(request.path_params["number"])
        cases.changed.set()
        return Response(status_code=204)

    def card(request: Request) -> Response:
        case = case_of(request)
        with case.lock:
            file = case.uploads.get(request.path_params["number"])
            if not (html := file and b"".join(_encoded(work.card(case, file)))):
                raise HTTPException(404)
        return HTMLResponse(html)

    def output(request: Request) -> Response:
        """Sends the report, the results, or a map or an attachment, which is named by its file's number."""
        case, name = case_of(request), request.path_params["name"]
        with case.lock:
            if name == "results.json":
                return _json(work.results(case))
            if name == "report.html":
                return _report(case, work, {})
            number = name.partition("/")[2].partition("-")[0]
            file = case.uploads.get(int(number)) if number.isdecimal() and len(number) < 20 else None
            if not (path := file and case.outputs(file).get(name)):
                raise HTTPException(404)
        return FileResponse(path)

    def download(request: Request) -> Response:
        """Sends the report alone if it needs no other file, and otherwise a ZIP of the whole folder."""
        case = case_of(request)
        with case.lock:
            files = case.outputs(*case.with_role(FILE))
            zipped = any(name.startswith(ATTACHMENTS) for name in files)
            response = _report(case, work, files if zipped else {})
        file_name = "report.zip" if zipped else "report.html"
        response.headers["content-disposition"] = f'attachment; filename="{file_name}"'
        return response

    def not_stored(_: Request, error: Exception) -> Response:
        if isinstance(error, CaseDeleted):
            return PlainTextResponse(_NOT_OPEN, 404)
        return PlainTextResponse(f"That could not be done: {cause(error)}.", 507)

    routes = [
        Route("/", new_page),
        Route("/{token}/", page),
        Route("/{token}/", delete, methods=["DELETE"]),
        Route("/{token}/name", rename, methods=["POST"]),
        Route("/{token}/status", status),
        Route("/{token}/files", upload, methods=["POST"]),
        Route("/{token}/files/{number:int}", card),
        Route("/{token}/files/{number:int}", remove, methods=["DELETE"]),
        Route("/{token}/download", download),
        Route("/{token}/out/{name:path}", output),
        Route("/{token}/{name:path}", output),  # The cards in the page itself link here.
    ]
    app = Starlette(routes=routes, exception_handlers={CaseDeleted: not_stored, OSError: not_stored})
    return _for_itself_only(app, port)


def _json(content: object) -> Response:
    return Response(json.dumps(content, indent=1), media_type="application/json")


def _encoded(pieces: Iterable[str]) -> Iterator[bytes]:
    return (piece.encode(errors="replace") for piece in pieces)


def _report(case: Case, work: Casework, files: dict[str, Path]) -> Response:
    """Sends the report or, with `files`, a ZIP. It is made in a nameless file, which cannot stay behind."""
    if not case.uploads:
        raise HTTPException(404)
    made = tempfile.TemporaryFile(dir=case.scratch().parent)  # noqa: SIM115, since the response closes it
    if files:
        with zipfile.ZipFile(made, "w") as archive:
            with archive.open("report.html", "w") as report:
                report.writelines(_encoded(work.report(case)))
            archive.writestr("results.json", json.dumps(work.results(case), indent=1))
            for name, path in files.items():
                archive.write(path, name)
    else:
        made.writelines(_encoded(work.report(case)))
    length = {"content-length": str(made.tell())}
    return StreamingResponse(_chunks(made), 200, length, "application/zip" if files else "text/html")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(2**20):
            yield chunk


def _is_another_account(client_port: int, port: int) -> bool:
    """Returns whether a connection comes from another account. On Linux, root counts as this account.

    A case's token is all that keeps it from a machine's other users, and the first page lists the tokens.
    """
    if not _CONNECTIONS[0].exists():  # Other systems show an account only the sockets of its own processes.
        me = psutil.Process().username()
        own = (each.info for each in psutil.process_iter(["username", "net_connections"], ad_value=()))
        ends = (end for info in own if info["username"] == me for end in info["net_connections"])
        return not any(end.laddr[1:] + end.raddr[1:] == (client_port, port) for end in ends)
    rows = [
        line.split() for table in _CONNECTIONS if table.exists() for line in table.read_text().splitlines()
    ]
    ours = (row for row in rows if (row[1][-5:], row[2][-5:]) == (f":{client_port:04X}", f":{port:04X}"))
    return any(int(row[7]) not in (0, psutil.Process().uids().real) for row in ours)


def _for_itself_only(app: ASGIApp, port: int) -> ASGIApp:
    """Refuses other sites, which can make the user's browser ask this machine, even under their own name."""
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
                answer = PlainTextResponse(f"Type http://127.0.0.1:{port}/ into the address bar.", 403)
        await answer(scope, receive, send_with_headers)

    return guarded
