"""The page that takes files. It reads nothing but uploads, and answers only itself."""

import itertools
import re
import secrets
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from starlette.applications import Starlette
from starlette.background import BackgroundTask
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
)
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forensics_base.errors import cause
from forensics_core.reports.out_folder import REPORT_FILES
from forensics_core.reports.pages import environment
from forensics_core.reports.per_file import ATTACHMENTS, Result

MAX_UPLOAD = 2 * 10**9  # bytes
_TOO_LARGE = f"It is larger than {MAX_UPLOAD // 10**9} GB, the limit here. Give it to magjax-check as PATH."
_HEADERS = {
    "content-security-policy": "default-src 'self' data: blob: 'unsafe-inline'; frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Desk:
    """One tab's files. Each is `waiting`, `checking`, `checked`, then `done` or `failed`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.uploads, self.out = folder, folder / "uploads", folder / "out"
        self._files: dict[str, Result] = {}
        self._edition, self._lock = 0, threading.Lock()

    def add(self, name: str, received: Path) -> None:
        """Under a name that is no path, and no other file's."""
        plain = Path(re.sub(r"[\x00-\x1f/\\:]", "_", name).strip(". ") or "file")
        stem, suffix = (
            text.encode()[:most].decode(errors="ignore")
            for text, most in ((plain.stem, 200), (plain.suffix, 12))
        )
        names = (f"{stem}{f' ({n})' * (n > 1)}{suffix}" for n in itertools.count(1))
        name = next(each for each in names if not (self.uploads / each).exists())
        received.rename(self.uploads / name)
        with self._lock:
            self._files[name] = {"name": name, "state": "waiting", "error": None}

    def to_check(self) -> list[str]:
        """All names, if any is new."""
        with self._lock:
            return list(self._files) if any(f["state"] == "waiting" for f in self._files.values()) else []

    def unfinished(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self._files[name]["state"] not in ("done", "failed")]

    def begin(self, name: str) -> None:
        with self._lock:
            for file in self._files.values():
                file["state"] = "checked" if file["state"] == "checking" else file["state"]
            if self._files[name]["state"] == "waiting":
                self._files[name]["state"] = "checking"

    def finish(self, errors: Mapping[str, str | None]) -> None:
        with self._lock:
            for name, error in errors.items():
                self._files[name] |= {"state": "failed" if error else "done", "error": error}
            self._edition += (self.out / "report.html").exists()

    def status(self) -> Result:
        with self._lock:
            return {"edition": self._edition, "files": [dict(file) for file in self._files.values()]}

    def outputs(self) -> dict[str, Path]:
        files = [
            *(self.out / name for name in REPORT_FILES),
            *self.out.glob("maps/*"),
            *self.out.glob(f"{ATTACHMENTS}/*"),
        ]
        return {file.relative_to(self.out).as_posix(): file for file in files if file.is_file()}


def application(folder: Path, port: int, submit: Callable[[Desk], None]) -> ASGIApp:
    """`submit` is told of each desk that has a new file."""
    desks: dict[str, Desk] = {}
    front = (
        environment("magjax_check").get_template("serve.html").render(limit=MAX_UPLOAD, too_large=_TOO_LARGE)
    )

    def desk_of(request: Request) -> Desk:
        if (token := request.path_params["token"]) not in desks:
            raise HTTPException(404, "This page is of an earlier start. Reload it.")
        return desks[token]

    async def new_page(_: Request) -> Response:
        token = secrets.token_urlsafe(16)
        desks[token] = Desk(folder / token)
        return RedirectResponse(f"/{token}/", 303)

    async def page(request: Request) -> Response:
        return HTMLResponse(front) if request.path_params["token"] in desks else RedirectResponse("/", 303)

    async def status(request: Request) -> Response:
        return JSONResponse(desk_of(request).status())

    async def upload(request: Request) -> Response:
        desk, length = desk_of(request), request.headers.get("content-length")
        if length is None or "transfer-encoding" in request.headers:
            raise HTTPException(411, "An upload must state its size.")
        if int(length) > MAX_UPLOAD:
            raise HTTPException(413, _TOO_LARGE, {"connection": "close"})
        received = desk.folder / secrets.token_hex(8)
        try:
            desk.uploads.mkdir(parents=True, exist_ok=True)
            with received.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            desk.add(request.query_params.get("name", ""), received)
        except (OSError, ClientDisconnect) as error:
            raise HTTPException(507, f"It could not be received: {cause(error)}.") from error
        finally:
            received.unlink(missing_ok=True)
        submit(desk)
        return Response(status_code=202)

    def output(request: Request) -> Response:
        if not (file := desk_of(request).outputs().get(request.path_params["name"])):
            raise HTTPException(404)
        # The report is replaced as files come, and its length must be that of what is sent.
        return HTMLResponse(file.read_bytes()) if file.suffix == ".html" else FileResponse(file)

    def download(request: Request) -> Response:
        """The report alone if it needs no other file, and otherwise the whole folder."""
        desk = desk_of(request)
        if "report.html" not in (files := desk.outputs()):
            raise HTTPException(404)
        if not any(name.startswith(ATTACHMENTS) for name in files):
            saved = {"content-disposition": 'attachment; filename="report.html"'}
            return HTMLResponse(files["report.html"].read_bytes(), headers=saved)
        with (
            tempfile.NamedTemporaryFile(dir=desk.folder, delete=False) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for name, path in files.items():
                archive.write(path, name)
        return FileResponse(
            file.name, filename="report.zip", background=BackgroundTask(Path(file.name).unlink)
        )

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
            foreign = (
                headers.get("sec-fetch-site") in ("cross-site", "same-site")
                or headers.get("origin", own) != own
            )
            if headers.get("host") not in hosts or foreign:
                answer = PlainTextResponse(f"Type http://127.0.0.1:{port}/ into the address bar.", 403)
        await answer(scope, receive, send_with_headers)

    return guarded
