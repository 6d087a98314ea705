"""Package indexes on the loopback, for a user who has told pip and uv nothing else."""

import hashlib
import io
import os
import re
import zipfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.servers import serving
from truewheel.fetch import client
from truewheel.fetch.pypi import Need, PyPI
from truewheel.locks.model import Requirements
from truewheel.observer import Observer
from truewheel.store.disk import Store


class Server(ThreadingHTTPServer):
    """It answers with each of `statuses` first, and with 401 to any other `login` than its own."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.logins, self.sent = {}, [], [], 0
        self.statuses, self.headers, self.login = [], {}, None

    def add(self, name, version, tag="py3-none-any", requires=(), ballast=0):
        """What stands for an sdist holds the wheel that it builds."""
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {self.url}\n"
        with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
            wheel.writestr("ballast", bytes(ballast))
            needs = "".join(f"Requires-Dist: {it}\n" for it in requires)
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata + needs)
        file = f"{name}-{version}.tar.gz" if tag == "sdist" else f"{name}-{version}-{tag}.whl"
        self.files[file] = content.getvalue()
        return file

    def content(self, path):
        *_, name, file = path.partition("?")[0].split("/")
        if file:
            return self.files.get(file)
        files = (it for it in self.files.items() if name == "flat" or it[0].startswith(f"{name}-"))
        return "".join(f'<a href="{it}#sha256={hashlib.sha256(data).hexdigest()}">' for it, data in files).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.logins.append(login := self.headers["Authorization"])
        content = server.content(self.path) or b""
        usual = 401 if server.login not in (None, login) else 200 if content else 404
        headers = server.headers
        if usual == 200 and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
            size, start, content = len(content), int(asked[1]), content[int(asked[1]) : int(asked[2]) + 1]
            usual, headers = 206, {"Content-Range": f"bytes {start}-{start + len(content) - 1}/{size}"}
        server.sent += len(content)
        self.send_response(server.statuses.pop(0) if server.statuses else usual)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def env(tmp_path, monkeypatch):
    """Sets variables."""
    for name in filter(
        re.compile(r"(PIP|UV)_|SSL_|.*_CA_BUNDLE|.*_proxy|NETRC|XDG_DATA", re.I).match, list(os.environ)
    ):
        monkeypatch.delenv(name)
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0)

    def env(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    env(HOME=tmp_path, PIP_CONFIG_FILE=os.devnull, XDG_CONFIG_DIRS=tmp_path / "system", NO_PROXY="")
    env(TRUEWHEEL_CONDA_MIRROR="", PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring")
    return env


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda tls=None: stack.enter_context(serving(Server(tls)))


@pytest.fixture
def default(serve, env):
    """The default index."""
    env(UV_DEFAULT_INDEX=(server := serve()).url)
    return server


@pytest.fixture
def store():
    with (store := Store(Observer())).scratch():
        yield store


@pytest.fixture
def resolve(store):
    """Gives the names of the files."""

    def resolve(*requirements, indexes=(), build=None, **wishes):
        pypi, wanted = PyPI(store, indexes), Requirements("3.12", "x86_64", requirements, **wishes)
        return [pin.file for pin in pypi.resolve(Need(wanted, "3.12.1", build or pypi.fetch)).files]

    return resolve
