"""Debian's files, from archives on the loopback."""

import hashlib
import lzma
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.servers import serving
from truewheel.errors import LockError, MachineError
from truewheel.fetch import apt
from truewheel.fetch.debian import VARIABLE, Debian, Wanted
from truewheel.observer import Observer
from truewheel.store.disk import Store

_WANTED = Wanted("stable", "musl", is_source=True)


def _publish(archive, served, listed):
    (pool := archive / "pool/m").mkdir(parents=True)
    (index := archive / "dists/stable/main/source").mkdir(parents=True)
    (archive / "dists/stable/Release").write_text("Date: Sat, 21 Nov 2026 09:15:44 UTC\n")
    stanza = "Package: musl\nDirectory: pool/m\nChecksums-Sha256:\n {} 3 musl_{}.orig.tar.gz\n\n"
    text = "".join(stanza.format(hashlib.sha256(it.encode()).hexdigest(), it) for it in listed)
    (index / "Sources.xz").write_bytes(lzma.compress(text.encode()))
    for version in served:
        (pool / f"musl_{version}.orig.tar.gz").write_text(version)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """apt knows its folder `live`."""
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))) as it:
        url = f"http://127.0.0.1:{it.server_port}"
        monkeypatch.setattr(apt, "read_archives", lambda: [f"{url}/live"])
        monkeypatch.setattr(apt, "read_proxies", dict)
        monkeypatch.delenv(VARIABLE, raising=False)
        yield url


def _debian(store, **options):
    return Debian(Store(Observer(), store), **options)


def test_the_newest_file_that_the_archive_really_has_is_pinned(server, tmp_path):
    _publish(tmp_path / "live", served=["1.1", "1.2"], listed=["1.1", "1.2", "1.3"])
    pin = _debian(tmp_path / "a").resolve(_WANTED)
    assert (pin.version, pin.seen) == ("1.2", "20261121T091544Z")
    assert _debian(tmp_path / "a", offline=True).fetch(pin).read_text() == "1.2"
    with pytest.raises(MachineError, match="not in the store"):
        _debian(tmp_path / "b", offline=True).fetch(pin)


def test_a_file_that_has_left_the_pool_comes_from_a_snapshot(server, tmp_path, monkeypatch):
    _publish(tmp_path / "live", ["1.2"], ["1.2"])
    pin = _debian(tmp_path / "a").resolve(_WANTED)
    (tmp_path / "live").rename(tmp_path / "snapshot")
    with pytest.raises(MachineError, match="404") as caught:
        _debian(tmp_path / "b").fetch(pin)
    assert f"{VARIABLE} to a snapshot archive at 20261121T091544Z" in caught.value.hint
    monkeypatch.setenv(VARIABLE, f"{server}/snapshot/")
    assert _debian(tmp_path / "b").fetch(pin).read_text() == "1.2"


def test_other_bytes_are_refused(server, tmp_path):
    _publish(tmp_path / "live", ["1.2"], ["1.2"])
    pin = _debian(tmp_path / "a").resolve(_WANTED)
    (tmp_path / "live" / pin.path).write_text("bad")
    with pytest.raises(LockError, match="does not have the SHA-256"):
        _debian(tmp_path / "b").fetch(pin)


def test_a_machine_without_apt_is_told_of_the_variable(server, tmp_path, monkeypatch):
    monkeypatch.setattr(apt, "read_archives", list)
    with pytest.raises(MachineError) as caught:
        _debian(tmp_path / "a").probe()
    assert VARIABLE in caught.value.hint
