"""What the Docker sandbox promises, on each kind of engine that people have."""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from docker.errors import APIError

from support.engines import OF_THE_ENGINE
from support.processes import is_running, wait_until
from support.roots import PART_SIZE
from support.users import NOBODY
from truewheel.errors import Interrupted
from truewheel.observer import Observer
from truewheel.sandbox import loading
from truewheel.sandbox.docker import Docker
from truewheel.sandbox.etc import write_etc
from truewheel.sandbox.interface import Call, Tree
from truewheel.store.disk import Store

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("private_engines")]


class _Client(Observer):
    """A run's store and sandbox, and what they report."""

    def __init__(self, top):
        super().__init__()
        self.notes, self.sent = [], 0
        self.store = Store(self, top)
        self.sandbox = Docker(self.store)

    def note(self, text):
        self.notes.append(text)

    def run(self, root, script, trees=(), stdin=None, on_output=lambda: None):
        chunks = []
        call = Call(
            root, trees, ["/bin/sh", "-ec", script], lambda it: (chunks.append(it), on_output()), self.token, "", stdin
        )
        # A call that hangs fails.
        (limit := threading.Timer(120, self.token.cancel)).start()
        try:
            status = self.sandbox.run(call)
        finally:
            limit.cancel()
        assert status == 0, b"".join(chunks)
        return b"".join(chunks)

    def folder(self, name, **files):
        (folder := self.store.top / name).mkdir(mode=0o700, parents=True)
        for file, text in files.items():
            (folder / file).write_text(text)
        return folder


@pytest.fixture
def client(private_engine):
    # Only root may enter it, so a rootless engine of another user has to be sent the files.
    with tempfile.TemporaryDirectory(dir=private_engine.top) as folder:
        yield _Client(Path(folder))


def _counting(client, monkeypatch):
    """Has `client.sent` grow by each byte of an archive that goes to the engine."""
    load = client.sandbox._api.load_image

    def counted(archive):
        for chunk in archive:
            client.sent += len(chunk)
            yield chunk

    monkeypatch.setattr(client.sandbox._api, "load_image", lambda archive: load(counted(archive)))


def test_only_the_layers_that_the_engine_lacks_are_sent(private_engine, client, tiny, monkeypatch):
    def parts_sent(*names):
        client.sent = 0
        assert client.run(tiny.root(*names), "cat /opt/*/name") == "".join(sorted(names)).encode()
        count, rest = divmod(client.sent, PART_SIZE)
        assert rest < 64 << 10
        return count

    client.sandbox.load(tiny.root("a", "b", "c"))
    _counting(client, monkeypatch)
    assert parts_sent("a", "b", "d") == 1
    assert parts_sent("a", "b") == 0
    # Docker's classic store cannot put a layer on top of other layers than before.
    assert parts_sent("a", "c", "d") == (2 if private_engine.name == "docker-26" else 0)

    client.sandbox.name_image(tiny.root("a", "b", "d"), "kept:1")
    assert client.sandbox.remove_images({"a"}, dry_run=False) == 3
    assert client.run(tiny.root("a", "b"), "cat /opt/*/name") == b"ab"


def test_layers_that_go_while_an_image_is_sent_are_sent_again(client, tiny, monkeypatch):
    def held_and_removed(*args):
        held = find(*args)
        assert client.sandbox.remove_images({"e"}, dry_run=False) == 1
        return held

    client.sandbox.load(tiny.root("e"))
    find = loading._held_layers
    monkeypatch.setattr(loading, "_held_layers", held_and_removed)
    assert client.run(tiny.root("e", "f"), "cat /opt/*/name") == b"ef"


def test_every_byte_of_the_input_and_the_output_arrives(client, tiny, tmp_path):
    # The first two detach a terminal.
    (tmp_path / "input").write_bytes(data := b"\x10\x11" + os.urandom(4 << 20) + b"\x10")
    with (tmp_path / "input").open() as stdin:
        echoed = client.run(tiny.root(), "cat", stdin=stdin.fileno())
    assert (len(echoed), hashlib.sha256(echoed).digest()) == (len(data), hashlib.sha256(data).digest())


def test_a_cancelled_call_ends(client, tiny):
    with pytest.raises(Interrupted):
        client.run(tiny.root(), "echo; sleep 1000", on_output=client.token.cancel_soon)


_KILLED = """
import pickle, sys
from truewheel.observer import Observer
from truewheel.sandbox.docker import Docker
from truewheel.sandbox.interface import Call
from truewheel.store.disk import Store

top, root, word = pickle.load(sys.stdin.buffer)
with (store := Store(Observer(), top)).scratch():
    Docker(store).run(Call(root, [], ["sleep", word], print, store.observer.token))
"""


def test_nothing_outlives_a_killed_client(client, tiny):
    word = f"1000.{int.from_bytes(os.urandom(4))}"
    with subprocess.Popen([sys.executable, "-c", _KILLED], stdin=subprocess.PIPE) as process:
        process.stdin.write(pickle.dumps((client.store.top, tiny.root(), word)))
        process.stdin.flush()
        wait_until(lambda: is_running(word) or process.poll() is not None)
        assert process.poll() is None
        process.kill()
    wait_until(lambda: not is_running(word), seconds=30)
    # The next run removes the container.
    Docker(client.store)


_WORK = """
cat /given/file /etc/hosts /etc/hostname /etc/resolv.conf
cat /proc/1/environ /run/secrets/* > /out/seen 2> /dev/null || true
echo made > /var/tmp/file
mkdir /out/folder; ln -s /etc/passwd /out/link; echo > /out/program; chmod +x /out/program; ln /out/program /out/same
if echo > /given/written; then exit 1; fi 2> /dev/null
"""


@pytest.mark.parametrize("fault", ["", "absent", "empty", "another user's"])
def test_files_arrive_and_return_whatever_the_engine_makes_of_their_folders(private_engine, client, tiny, fault):
    if fault == "another user's":
        client.sandbox.user = (NOBODY, NOBODY)
    given = client.folder("given", file="given\n")
    if fault in ("absent", "empty"):
        (private_engine.hidden / fault).mkdir()
        (given / "file").rename(private_engine.hidden / fault / "file")
        given = private_engine.hidden / fault
    etc, out, temporary = client.folder("etc"), client.folder("out", old=""), client.folder("tmp")
    write_etc(etc, *client.sandbox.user, [])
    trees = [Tree(given, "/given"), Tree(out, "/out", True), Tree(etc, "/etc", True), Tree(temporary, "/tmp", True)]

    output = client.run(tiny.root(), _WORK, trees).decode()
    assert output.startswith("given\n")
    assert OF_THE_ENGINE not in output + (out / "seen").read_text()
    assert (temporary / "file").read_text() == "made\n"
    assert sorted(os.listdir(out)) == ["folder", "link", "old", "program", "same", "seen"]
    assert os.readlink(out / "link") == "/etc/passwd"
    assert os.access(out / "program", os.X_OK)
    assert {path.lstat().st_uid for path in (out, *out.iterdir())} == {os.getuid()}
    assert len(client.notes) == bool(fault or private_engine.kind.is_rootless)


@pytest.mark.parametrize("_running_engine", ["docker-26"], indirect=True)
def test_docker_desktop_may_refuse_some_folders_only(client, tiny, tmp_path, monkeypatch):
    api, start = client.sandbox._api, client.sandbox._api.start
    shared, refused = client.folder("shared", file="1"), client.folder("refused", file="2")

    def start_unless_denied(container):
        if any(mount["Source"] == str(refused) for mount in api.inspect_container(container)["Mounts"]):
            raise APIError("502", explanation=f"Mounts denied: \nThe path {refused} is not shared from the host")
        start(container)

    monkeypatch.setattr(api, "start", start_unless_denied)
    assert client.run(tiny.root(), "cat /a/file", [Tree(shared, "/a")]) == b"1"
    assert not client.notes
    (tmp_path / "input").write_text("3")
    with (tmp_path / "input").open() as stdin:
        trees = [Tree(shared, "/a"), Tree(refused, "/b")]
        assert client.run(tiny.root(), "cat /a/file /b/file -", trees, stdin.fileno()) == b"123"
    assert client.notes == ["the engine cannot use this machine's folders, so they are copied"]
