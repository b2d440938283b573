"""A stand-in for the Hugging Face hub on 127.0.0.1, with the routes that its client uses for small files."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

TOKEN = "hf_of_the_stand_in"


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)  # the files of each, oldest first

    @property
    def files(self):
        return next(reversed(self.commits.values()), {})

    def commit(self, files):
        name = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[name] = self.files | files
        return name


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.asked_for = {}, set()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, content=None, headers=()):
        body = content if isinstance(content, bytes) else json.dumps(content or {}).encode()
        self.send_response(status)
        for header in {"Content-Length": str(len(body)), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    @property
    def logged_in(self):
        return self.headers["Authorization"] == f"Bearer {TOKEN}"

    def do_GET(self):
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/resolve/([^/]+)/(.+))?", unquote(self.path))
        name, revision, file = route.groups() if route else [None] * 3
        found = self.server.repositories.get(name)
        if not found or (found.private and not self.logged_in):
            return self.answer(401, headers={"X-Error-Code": "RepoNotFound"})
        if not file:
            return self.answer(200, {"id": name, "private": found.private})
        self.server.asked_for.add(file)
        commit = list(found.commits)[-1] if revision == "main" else revision
        if commit not in found.commits:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if (content := found.commits[commit].get(file)) is None:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        self.answer(
            200, content, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        )

    do_HEAD = do_GET

    def do_POST(self):
        lines = list(map(json.loads, self.rfile.read(int(self.headers["Content-Length"])).splitlines()))
        if not self.logged_in:
            return self.answer(401)
        if self.path == "/api/repos/create":
            name = "{organization}/{name}".format(**lines[0])
            if name in self.server.repositories:
                return self.answer(409)
            private = bool(lines[0].get("private") or lines[0].get("visibility") == "private")
            self.server.repositories[name] = Repository(private)
            return self.answer(200, {"url": f"{self.server.address}/{name}"})
        if self.path == "/api/validate-yaml":
            return self.answer(200)
        name, action = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(\w+)/main", self.path).groups()
        if action == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self.answer(200, {"files": [file | mode for file in lines[0]["files"]]})
        files = [line["value"] for line in lines if line["key"] == "file"]
        commit = self.server.repositories[name].commit(
            {x["path"]: base64.b64decode(x["content"]) for x in files}
        )
        self.answer(200, {"commitUrl": f"{self.server.address}/{name}/commit/{commit}", "commitOid": commit})
