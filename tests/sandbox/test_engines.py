"""Engines that cannot see the client's files, and GPUs."""

import json
import os
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import docker
import pytest

from support import machine
from support.command import TRUEWHEEL, Outcome
from support.project import module
from truewheel.fetch.conda_forge import CondaForge
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.sandbox.docker import Docker
from truewheel.sandbox.interface import Call, Root
from truewheel.store.disk import Store


@pytest.mark.slow
@pytest.mark.usefixtures("both_sandboxes")
def test_an_engine_that_cannot_see_our_files_gives_the_same_bytes(project, tmp_path):
    project.pyproject["project"]["name"] = f"sample-{os.urandom(4).hex()}"
    project.settings(before_build="echo 9 > made.h", test_command="python -c 'import sample; sample.answer()'")
    project.write("native.c", module("made", prelude='static int made =\n#include "made.h"\n;'))
    project.commit()
    expected = project.build().wheel.read_bytes()

    # The client has the store at a path where the engine finds an empty folder.
    store = Store(Observer())
    (hidden := tmp_path / "hidden").mkdir()
    bwrap = CondaForge(store).fetch(toolchains.read_lock("bubblewrap")) / "bin/bwrap"
    argv = [bwrap, "--dev-bind", "/", "/", "--bind", store.top, hidden, *TRUEWHEEL]
    argv += project.arguments(sandbox="docker", cache=True)
    done = subprocess.run(argv, env=os.environ | {"TRUEWHEEL_CACHE": str(hidden)}, capture_output=True, text=True)
    built = Outcome(done.returncode, done.stderr, project.out)
    assert built.wheel.read_bytes() == expected
    assert "so they are copied" in built.output
    assert docker.from_env().containers.list(all=True, filters={"label": f"truewheel.store={hidden}"}) == []

    project.write("NOTES", "")
    assert [call["cached"] for call in project.build(cache=True).job["compiles"]] == [True]


@contextmanager
def _recording_engine(path, created):
    """It knows every image, notes each container that it is asked for, and makes none."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, document):
            self.send_response(status)
            self.end_headers()
            with suppress(BrokenPipeError):
                self.wfile.write(json.dumps(document).encode())

        def do_GET(self):
            self.answer(200, [] if "/containers/" in self.path else {"ApiVersion": "1.41"})

        def do_POST(self):
            created.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer(500, {"message": "noted"})

        def log_message(self, *args):
            pass

    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("gpus", "count", "ids"), [("all", -1, []), ("2", 2, []), ("device=0,GPU-f3", 0, ["0", "GPU-f3"])]
)
def test_the_request_for_gpus(tmp_path_factory, monkeypatch, gpus, count, ids):
    path, created = tmp_path_factory.mktemp("e") / "socket", []
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    with _recording_engine(path, created), pytest.raises(Exception, match="noted"):
        Docker(Store(Observer())).run(Call(Root((), path), [], ["true"], print, Observer().token, gpus))
    (request,) = created[0]["HostConfig"]["DeviceRequests"]
    assert (request["Count"], request["DeviceIDs"], request["Capabilities"]) == (count, ids, [["gpu"]])


@pytest.mark.slow
def test_only_the_tests_ask_for_gpus_and_an_engine_without_one_says_so(project):
    machine.require_sandbox("docker")
    project.settings(test_command="true")
    built = project.build("--gpus", "all", sandbox="auto")
    if shutil.which("nvidia-ctk") and built.status == 0:
        assert built.job["checks"][0]["tests"]
    else:
        assert "failed in step 'test'" in built.refusal(3)
        assert "--gpus needs a GPU" in built.refusal(3)
    assert "needs the Docker sandbox" in project.build("--gpus", "all", sandbox="bwrap").refusal(2)
