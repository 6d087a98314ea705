"""Publishing to a real pypiserver on loopback, and to a folder."""

import http.client
import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading

import pytest
from passlib.apache import HtpasswdFile

from support.command import truewheel
from support.marks import slow
from support.processes import wait_until

_PASSWORD = "s3cret-w0rd"
_CREDENTIALS = {"TWINE_USERNAME": "maintainer", "TWINE_PASSWORD": _PASSWORD}


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """pypiserver, behind a proxy that can cut the connection of an upload."""

    def __init__(self, folder, *options):
        self.packages, self.uploads, self.cut = folder / "packages", [], {}
        # How many more requests are told that it has no file of the project, as by a cache.
        self.stale = 0
        self.packages.mkdir(parents=True)
        users = HtpasswdFile(folder / "users", new=True)
        users.set_password("maintainer", _PASSWORD)
        users.save()
        port, server = _free_port(), self
        argv = [sys.executable, "-m", "pypiserver", "run", "-i", "127.0.0.1", "-p", str(port), "-P", folder / "users"]
        # By default it sends whoever asks for an unknown project on to PyPI. Here that is a closed port.
        argv += ["--fallback-url", f"http://localhost:{_free_port()}/simple/", *options, self.packages]
        self.process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        class Proxy(http.server.BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.command == "POST":
                    server.uploads.append(body.partition(b'filename="')[2].partition(b'"')[0].decode())
                elif server.stale and self.path == "/simple/sample/":
                    server.stale -= 1
                    self.send_error(404)
                    return
                cut = self.command == "POST" and server.cut.get(len(server.uploads))
                if cut != "before":
                    behind = http.client.HTTPConnection("127.0.0.1", port)
                    behind.request(self.command, self.path, body, dict(self.headers))
                    response = behind.getresponse()
                if not cut:
                    self.send_response(response.status)
                    for header in response.getheaders():
                        self.send_header(*header)
                    self.end_headers()
                    shutil.copyfileobj(response, self.wfile)

            do_GET = do_POST = forward

            def log_message(self, *_):
                pass

        self.proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
        threading.Thread(target=self.proxy.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self.proxy.server_port}/"
        wait_until(lambda: _answers(port), seconds=60)

    @property
    def files(self):
        return sorted(path.name for path in self.packages.iterdir())

    def publish(self, dist, *flags, env=_CREDENTIALS):
        done = truewheel("publish", dist, "--repository-url", self.url, *flags, env=env)
        assert _PASSWORD not in done.output
        return done


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(*options):
        servers.append(Server(tmp_path / f"server{len(servers)}", *options))
        return servers[-1]

    yield start
    for server in servers:
        server.proxy.shutdown()
        server.process.kill()
        server.process.wait()


def _installed(index_url, folder):
    """The version that pip takes from this index alone."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    argv = [sys.executable, "-m", "pip", "--isolated", "install", "-q", "--disable-pip-version-check", "--no-cache-dir"]
    subprocess.run([*argv, "--index-url", index_url, "--target", folder, "sample"], env=env, check=True)
    return next(folder.glob("*.dist-info")).stem


@pytest.mark.parametrize("cut", ["before", *slow("after")])
def test_after_a_failure_midway_only_the_rest_is_sent_and_pip_installs_it(dist, serve, tmp_path, cut):
    server, (wheel,) = serve(), dist.glob("*.whl")
    assert "would send" in server.publish(dist, "--dry-run", env={}).output
    assert server.uploads == []

    server.cut = {2: cut}
    assert "run this again" in server.publish(dist).refusal(3)
    assert server.uploads == [wheel.name, "sample-2.0.tar.gz"]
    server.uploads, server.cut = [], {}
    done = server.publish(dist)
    assert done.status == 0, done.output
    assert server.uploads == ["sample-2.0.tar.gz"] * (cut == "before")
    assert server.files == [wheel.name, "sample-2.0.tar.gz"]
    assert "the +avx2 wheels stay behind" in done.output

    assert _installed(f"{server.url}simple/", tmp_path / "site") == "sample-2.0"
    subprocess.run(
        [sys.executable, "-c", "import sample; assert sample.answer() == 7"], cwd=tmp_path / "site", check=True
    )


def test_a_file_that_the_index_did_not_show_yet_counts_only_with_the_same_bytes(dist, serve):
    server, (wheel,) = serve(), dist.glob("*.whl")
    (server.packages / wheel.name).write_bytes(b"another")
    server.stale = 1
    assert f"other bytes under the name {wheel.name}" in server.publish(dist).refusal(1)
    shutil.copy(wheel, server.packages)
    server.stale = 2
    done = server.publish(dist)
    assert (done.status, f"already there  {wheel.name}" in done.output) == (0, True), done.output
    assert server.files == [wheel.name, "sample-2.0.tar.gz"]


@pytest.mark.parametrize("hashes", ["sha256", *slow("md5", "off")])
def test_a_file_with_other_bytes_stops_it_before_anything_is_sent(dist, serve, hashes):
    server = serve("--hash-algo", hashes, "-a", "update,list,download")
    (server.packages / "sample-2.0.tar.gz").write_bytes(b"another")
    assert "sample-2.0.tar.gz" in server.publish(dist).refusal(1)
    assert server.uploads == []
    shutil.copy(dist / "sample-2.0.tar.gz", server.packages)
    assert server.publish(dist).status == 0
    assert len(server.uploads) == 1


@pytest.mark.slow
def test_a_changed_release_or_wrong_credentials_publish_nothing(dist, serve, tmp_path):
    server = serve()
    assert "Credential not found" in server.publish(dist, env={}).refusal(2)
    assert "403" in server.publish(dist, env=_CREDENTIALS | {"TWINE_USERNAME": "other"}).refusal(1)
    closed = f"http://maintainer:{_PASSWORD}@127.0.0.1:{_free_port()}/"
    assert _PASSWORD not in truewheel("publish", dist, "--repository-url", server.url, "--index-url", closed).refusal(3)
    (dist / ".reports/junit.xml").write_text("")
    assert "junit.xml" in server.publish(dist).refusal(1)
    assert server.files == []


@pytest.mark.slow
def test_labelled_wheels_go_only_to_the_index_chosen_for_them(dist, serve, tmp_path):
    server = serve()
    (tmp_path / "pypirc").write_text(
        "[distutils]\nindex-servers = fast\n"
        f"[fast]\nrepository = {server.url}\nusername = maintainer\npassword = {_PASSWORD}"
    )
    for _ in range(2):
        done = truewheel("publish", dist, "--label", "avx2", "-r", "fast", "--config-file", tmp_path / "pypirc")
        assert done.status == 0, done.output
    assert server.uploads == server.files == [path.name for path in (dist / "avx2").iterdir()]
    assert "did you mean 'avx2'" in server.publish(dist, "--label", "avx").refusal(2)
    # It is refused before any request, and the index is ours in case it were not.
    flags = ["--label", "avx2", "--dry-run", "--index-url", server.url]
    assert "PyPI takes no local version" in truewheel("publish", dist, "-r", "pypi", *flags).refusal(2)
    assert "say where to upload" in truewheel("publish", dist, *flags).output


@pytest.mark.slow
def test_a_mistyped_index_is_not_taken_for_an_empty_one_and_a_refusal_gives_the_servers_reason(dist, serve):
    server = serve()
    assert server.publish(dist).status == 0
    for wrong in ("not/here", "simple/sample/", "packages/"):
        assert "there is no index at" in server.publish(dist, "--index-url", f"{server.url}{wrong}").refusal(2)
    refusal = server.publish(dist, "--index-url", f"{server.url}not/here", "--new-project").refusal(1)
    assert "already exists" in refusal
    assert "correct --index-url" in refusal


def test_pip_installs_each_label_from_its_static_index(dist, tmp_path):
    index = tmp_path / "the index"
    assert truewheel("publish", dist, "--index-dir", index, "--dry-run").status == 0
    assert not index.exists()
    assert truewheel("publish", dist, "--index-dir", index).status == 0
    assert _installed((index / "avx2").as_uri(), tmp_path / "one") == "sample-2.0+avx2"
    assert _installed((index / "no-label").as_uri(), tmp_path / "two") == "sample-2.0"
    assert 'data-requires-python="&gt;=3.10"' in (index / "avx2/sample/index.html").read_text()
    (index / "no-label/sample/sample-2.0.tar.gz").write_bytes(b"another")
    assert "other bytes" in truewheel("publish", dist, "--index-dir", index).refusal(1)


def test_a_label_may_be_repeated_and_a_damaged_file_of_a_static_index_is_named(dist, tmp_path):
    flags = ("--index-dir", tmp_path / "site", "--label", "avx2,avx2")
    assert truewheel("publish", dist, *flags).output.count("written") == 1
    (tmp_path / "site/avx2/sample/sample-1.0-py3-none-any.whl").write_bytes(b"PK")
    assert "sample-1.0-py3-none-any.whl is damaged" in truewheel("publish", dist, *flags).refusal(2)
