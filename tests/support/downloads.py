"""A server on this machine that builds download from."""

import os
import ssl
import subprocess
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.project import GIT_VARIABLES
from truewheel.services.authority import Authority


class Site(ThreadingHTTPServer):
    """It serves the files in `folder`, and the repositories there whose names end in `.git` as a smart server.

    `answers` has the status, headers and body for other paths. As a proxy, it answers so for every host.
    """

    def __init__(self, folder, *, secure=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        folder.mkdir(exist_ok=True)
        self.folder, self.answers, self.requests, self.variables = folder, {}, [], {}
        self.host = f"{'localhost' if secure else '127.0.0.1'}:{self.server_port}"
        self.url = f"{'https' if secure else 'http'}://{self.host}"
        if secure:
            (bundle := folder / "authority.pem").write_bytes((authority := Authority()).certificate)
            (key := folder / "key.pem").write_bytes(authority.issue(["localhost"]))
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.variables = {"SSL_CERT_FILE": str(bundle)}

    def put(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return f"{self.url}/{name}"

    def redirect(self, name, to):
        self.answers[f"/{name}"] = 302, {"Location": to}, b""
        return f"{self.url}/{name}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        status, headers, body = self._answer(*urlsplit(self.path)[2:4])
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    do_POST = do_GET

    def _answer(self, path, query):
        if path in self.server.answers:
            return self.server.answers[path]
        if ".git/" in path:
            return self._git(path, query)
        return (200, {}, file.read_bytes()) if (file := self.server.folder / path[1:]).is_file() else (404, {}, b"")

    def _git(self, path, query):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        done = subprocess.run(["git", "http-backend"], input=sent, env=variables, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body

    def log_message(self, *_):
        pass


class Upstream:
    """A repository on a site. Unless its name ends in `.git`, it is served as plain files, as a dumb server does."""

    def __init__(self, site, name="library.git"):
        self.folder, self.url = site.folder / name, f"{site.url}/{name}"
        self._tree = site.folder / f"{name}-tree"
        self._tree.mkdir()
        self.git("init", "-q", "--initial-branch=main")

    def git(self, *args):
        variables = os.environ | GIT_VARIABLES | {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(self._tree)}
        run = partial(subprocess.check_output, cwd=self._tree, env=variables, text=True)
        output = run(["git", *args]).strip()
        run(["git", "update-server-info"])
        return output

    def commit(self, files, *, tag=None):
        for name, text in files.items():
            (self._tree / name).write_text(text)
        self.git("add", *files)
        self.git("commit", "-q", "-m", "Change")
        if tag:
            self.git("tag", "-f", "-a", "-m", tag, tag)
        return self.git("rev-parse", "HEAD")
