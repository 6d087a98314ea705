"""Servers on this machine that misbehave on request."""

import os
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import rattler
import requests


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Mirror(ThreadingHTTPServer):
    """Serves a folder as a package index, and conda-forge by way of the real one.

    `fault` is "stall", "drop", "garble" or a status. It strikes requests for files whose name has `target` in it,
    `times` times.
    """

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _MirrorHandler)
        self.folder, self.fault, self.target, self.times, self.struck = folder, None, "", 10**6, 0
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def content(self, path):
        if path.startswith("/conda-forge/"):
            real = os.environ.get("TRUEWHEEL_CONDA_MIRROR", "").rstrip("/").removesuffix("/conda-forge")
            answer = requests.get(real + path if real else rattler.Channel("conda-forge").base_url + path[13:])
            return answer.content if answer.ok else None
        if path == "/links/":
            return "".join(f'<a href="{file.name}">x</a>' for file in self.folder.iterdir()).encode()
        return file.read_bytes() if (file := self.folder / path.rpartition("/")[2]).is_file() else None


class _MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, fault = self.server, None
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
            return
        if mirror.fault and mirror.target in self.path and mirror.struck < mirror.times:
            fault, mirror.struck = mirror.fault, mirror.struck + 1
        if isinstance(fault, int) or (content := mirror.content(self.path)) is None:
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.send_header("Content-Type", "text/html" if self.path.endswith("/") else "application/octet-stream")
        self.end_headers()
        if fault == "garble":
            content = content[:-1] + bytes([content[-1] ^ 1])
        with suppress(OSError):
            self.wfile.write(content[: len(content) // 2] if fault in ("stall", "drop") else content)
        if fault == "stall":
            mirror.released.wait()

    def do_HEAD(self):
        self.send_response(self.server.fault if isinstance(self.server.fault, int) else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class EngineProxy(socketserver.ThreadingUnixStreamServer):
    """Stands before the real Docker engine. It can hold a request that has `hold` in it, or go away.

    With `is_elsewhere` it reports another kernel, as the engine of another machine would.
    """

    def __init__(self, path):
        super().__init__(str(path), _EngineHandler)
        self.hold, self.holding, self.gone = None, threading.Event(), threading.Event()
        self.is_elsewhere = False
        self.variables = {"DOCKER_HOST": f"unix://{path}"}


class _EngineHandler(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with socket.socket(socket.AF_UNIX) as engine, suppress(OSError):
            engine.connect(os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://"))
            other = {self.request: engine, engine: self.request}
            while not proxy.gone.is_set():
                for ready in select.select(list(other), [], [], 0.05)[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    if proxy.is_elsewhere and ready is engine:
                        data = data.replace(kernel := os.uname().release.encode(), b"9" + kernel[1:])
                    other[ready].sendall(data)
                    if proxy.hold and proxy.hold in data:
                        proxy.holding.set()
                        proxy.gone.wait()
