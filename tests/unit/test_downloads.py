"""What the sandbox's proxy is answered, with real servers on this machine and no sandbox."""

import hashlib
import json
import shutil
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from support.downloads import Site, Upstream
from support.servers import serving
from truewheel.cancellation import CancelToken
from truewheel.errors import Interrupted, JobError, LockError, MachineError, SettingsError
from truewheel.fetch.pins import Pins
from truewheel.hosts import why_forbidden
from truewheel.locks.model import PROJECT_VERSION, ProjectLock
from truewheel.observer import Observer
from truewheel.plan.jobs import plan_jobs
from truewheel.sandbox.answers import answering
from truewheel.services import Replay, Scope
from truewheel.services.downloads import Downloads
from truewheel.source.project import open_project
from truewheel.source.snapshot import Snapshot
from truewheel.store.disk import Store


class Phase:
    """One attempt at a build."""

    def __init__(self, job, lock=None, *, locked=False, offline=False, refresh=False, **scope):
        store, self.notes, self.output = Store(Observer()), [], ""
        self.pins = Pins(store, lock, locked=locked, offline=offline, refresh=refresh).for_one_job(job)
        listen, note = lambda: lambda: self.output, self.notes.append
        source = Snapshot(Path("demo"), {}, {})
        self.service = Downloads(Scope(job, "build", source, self.pins, store, str, listen=listen, note=note, **scope))
        self.service.begin(job)

    def get(self, url):
        """The bytes, or the status of a failure."""
        answer = self.service.answer(f"GET/{url}")
        return answer.body.read_bytes() if answer.status == 200 else answer.status

    def refs(self, upstream):
        return json.loads(self.service.answer(f"refs/{upstream.url}").body)["ids"]

    def objects(self, upstream, *ids, depth=0):
        return self.service.answer(f"objects/{depth}/{','.join(ids)}/{upstream.url}")

    def passes(self):
        self.service.review(None)
        self.service.finish()
        return ProjectLock(PROJECT_VERSION, "demo", served=tuple(self.pins.asked.served.values()))

    def fails(self, output=""):
        self.output = output
        self.service.review(error := JobError("the command exited with status 1"))
        return error


@pytest.fixture
def site(tmp_path):
    with serving(Site(tmp_path / "site")) as made:
        yield made


@pytest.fixture
def other(tmp_path):
    with serving(Site(tmp_path / "other")) as made:
        yield made


@pytest.fixture
def phase(plan, site, monkeypatch):
    job = plan()
    # The paths of a host that some index is on are hidden in messages.
    monkeypatch.setattr("truewheel.redaction._private", set())

    def phase(lock=None, *, hosts=(site.host,), **options):
        return Phase(replace(job, settings=replace(job.settings, download_hosts=hosts)), lock, **options)

    return phase


@pytest.fixture
def empty_store(tmp_path):
    return lambda: shutil.rmtree(tmp_path / "store")


@pytest.fixture
def commits(tmp_path, git):
    """Those that an answer holds, whether or not a ref leads to them."""

    def commits(answer):
        shutil.rmtree(folder := tmp_path / "served", ignore_errors=True)
        with tarfile.open(answer.body) as tar:
            tar.extractall(folder, filter="data")
        lines = git(folder, "--git-dir=.", "cat-file", "--batch-all-objects", "--batch-check").splitlines()
        return {line.split()[0] for line in lines if " commit " in line}

    return commits


def test_hosts_may_be_typed_as_addresses(resolve):
    settings = resolve(
        '[tool.truewheel]\ndownload-hosts = ["HTTPS://Files.Example/", "b.example:81, [::1]:82"]'
    ).settings
    assert settings.download_hosts == ("[::1]:82", "b.example:81", "files.example")


@pytest.mark.parametrize(
    "host", ["*", "*.example", "a.example/folder", "a.example:x", "ftp://a.example", "me:pw@a.example"]
)
def test_what_is_more_or_less_than_a_host_is_refused(resolve, host):
    with pytest.raises(SettingsError, match="'download-hosts'") as refusal:
        resolve(f'[tool.truewheel]\ndownload-hosts = ["{host}"]')
    assert "pw" not in refusal.value.message


def test_only_the_user_chooses_the_hosts_of_an_sdist(write, tmp_path, site):
    own = '[project]\nname = "demo"\n[tool.truewheel]\nextends = "more"\ndownload-hosts = "a.example"'
    write({"pyproject.toml": own, "build_configs/more.toml": 'download-hosts = "b.example"'}, "demo-1")
    sdist = Path(shutil.make_archive("demo-1", "gztar", base_dir="demo-1"))
    Path("mine.toml").write_text('download-hosts = "c.example"')
    (job,) = plan_jobs(open_project(sdist, tmp_path / "unpacked"), ["mine.toml"], ["3.12"])
    assert job.settings.download_hosts == ("c.example",)
    assert "an sdist's own 'download-hosts' has no effect" in job.notes[0]
    (build := Phase(job)).get(site.url)
    assert "--config" in build.fails().guess


def test_only_a_listed_host_and_port_is_asked(phase, site, other):
    url, build = other.put("file", "text"), phase()
    assert build.get(url) == build.get(url.replace("127.0.0.1", f"{site.host}@127.0.0.1")) == 502
    assert build.service.answer(f"POST/{site.url}/").status == 502
    assert not site.requests + other.requests
    error = build.fails()
    assert url in error.message
    assert error.guess.endswith(f"download-hosts = {json.dumps(sorted([site.host, other.host]))}")
    assert phase(hosts=("127.0.0.1",)).get(url) == b"text"


def test_a_refusal_that_the_build_survives_leaves_a_note(phase, site, other):
    (build := phase(hosts=())).get(f"{site.url}/file")
    build.get(f"{other.url}/is-it-up")
    build.service.answer(f"own/{other.url}")
    assert not build.passes().served
    (note,) = build.notes
    assert note.endswith(f'download-hosts = ["{site.host}"]')


def test_a_requirement_is_not_told_of_a_setting_that_it_cannot_have(phase, site):
    (build := phase(hosts=(), is_requirement=True)).get(site.url)
    assert "download-hosts" not in build.fails().guess


def test_a_redirect_needs_its_host_listed_even_when_pinned(phase, site, other):
    url, local = (
        site.redirect("moved", other.put("file", "text")),
        site.redirect("local", (other.folder / "file").as_uri()),
    )
    build = phase()
    assert build.get(url) == build.get(local) == 502
    assert not other.requests
    assert f"redirects to {other.url}/file" in build.fails().message

    build = phase(hosts=(site.host, other.host))
    assert build.get(url) == b"text"
    lock = build.passes()
    assert phase(lock, offline=True).get(url) == phase(lock, hosts=(other.host,)).get(url) == 502
    build = phase(lock)
    assert build.get(url) == 502
    assert other.host in build.fails().guess


def test_no_credentials_are_sent(phase, site, tmp_path, monkeypatch):
    (netrc := tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password secret")
    for name, value in {"NETRC": netrc, "HOME": tmp_path, "PIP_INDEX_URL": f"http://me:secret@{site.host}/"}.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / ".gitconfig").write_text("[http]\nextraHeader = Authorization: secret\nuserAgent = secret")
    site.answers["/cookie"] = 302, {"Set-Cookie": "name=secret", "Location": "/private"}, b""
    site.answers["/private"] = 401, {"WWW-Authenticate": "Basic"}, b""
    (upstream := Upstream(site)).commit({"file": ""})
    build = phase()
    assert build.get(f"http://me:secret@{site.host}/cookie") == 401
    assert build.refs(upstream)
    assert not [it for *_, it in site.requests if "Authorization" in it or "secret" in str(it)]
    assert "without credentials" in build.fails().guess


def test_a_pin_holds_until_it_is_refreshed(phase, site, empty_store):
    url = site.put("data-1.tar.gz", "old")
    build = phase()
    assert build.get(url) == b"old"
    pin = (lock := build.passes()).served[0].pins[0]
    assert (pin.file, pin.sha256) == ("data-1.tar.gz", hashlib.sha256(b"old").hexdigest())
    site.put("data-1.tar.gz", "new")
    assert phase().get(url) == phase(lock, locked=True, offline=True).get(url) == b"old"
    refreshed = phase(refresh=True)
    assert refreshed.get(url) == b"new"
    refreshed.passes()
    assert phase().pins.what_changed(build.pins.asked)

    empty_store()
    with pytest.raises(MachineError, match="not in the store"):
        phase(lock, offline=True).get(url)
    with pytest.raises(LockError, match="does not have the SHA-256"):
        phase(lock).get(url)
    site.put("data-1.tar.gz", "old")
    assert phase(lock, locked=True).get(url) == b"old"


@pytest.mark.parametrize(("option", "error"), [("locked", LockError), ("offline", MachineError)])
def test_a_new_address_is_refused_by_name(phase, site, option, error):
    with pytest.raises(error, match=f"{site.url}/file"):
        phase(**{option: True}).get(site.put("file", ""))
    assert not site.requests


def test_a_build_that_fails_leaves_no_pin(phase, site):
    (build := phase()).get(url := site.put("file", "damaged"))
    build.fails()
    site.put("file", "mended")
    assert phase().get(url) == b"mended"


def test_a_failure_is_pinned_if_the_build_goes_on_and_blamed_if_not(phase, site, monkeypatch):
    monkeypatch.setattr("truewheel.fetch.client._FIRST_PAUSE", 0)
    site.answers["/down"] = 503, {}, b""
    build = phase()
    assert build.get(f"{site.url}/down") == 502
    with pytest.raises(MachineError, match="503"):
        build.fails()

    build = phase()
    assert build.get(f"{site.url}/later") == 404
    lock = build.passes()
    build = phase(lock, locked=True)
    assert build.get(site.put("later", "")) == 404
    assert "answered 404 when it was pinned" in build.fails().message


@pytest.mark.parametrize("status", [503, 429, 403])
def test_an_outage_is_survived_only_by_way_of_a_mirror(phase, site, monkeypatch, status):
    monkeypatch.setattr("truewheel.fetch.client._FIRST_PAUSE", 0)
    site.answers["/first/codec.tar"] = status, {}, b""
    build = phase()
    assert isinstance(build.get(f"{site.url}/first/codec.tar"), int)
    assert build.get(site.put("other.tar", "other")) == b"other"
    with pytest.raises(MachineError, match="may lack a feature"):
        build.passes()
    assert not build.pins.asked.served

    assert build.get(site.put("codec.tar", "mirrored")) == b"mirrored"
    assert len(build.passes().served) == 3


@pytest.mark.parametrize(
    ("address", "others", "why"),
    [
        ("192.0.2.1", [], ""),
        ("10.0.0.1", [], ""),
        ("192.0.2.1", ["localhost:8000"], "could pass on"),
        ("127.0.0.1", [], "must name as localhost"),
        ("::ffff:127.0.0.1", [], "must name as localhost"),
        ("169.254.0.1", [], "link-local"),
    ],
)
def test_a_list_cannot_carry_off_what_only_this_machine_reaches(monkeypatch, address, others, why):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: [(0, 0, 0, "", (address, 0))])
    found = why_forbidden("https://files.example/a", ["files.example", *others])
    assert why in found
    assert bool(found) == bool(why)


def test_a_forbidden_host_is_not_asked(phase, site, monkeypatch):
    monkeypatch.setattr("truewheel.fetch.downloads.why_forbidden", lambda *_: "is forbidden")
    build = phase()
    assert build.get(site.put("file", "secret")) == 502
    assert "is forbidden" in build.fails().message


@pytest.mark.parametrize(
    ("limit", "most"),
    [
        ("fetch.downloads.MOST_DOWNLOAD", 4),
        ("fetch.downloads.MOST_DOWNLOADED", 8),
        ("services.downloads.MOST_DOWNLOADS", 1),
    ],
)
def test_sizes_and_counts_have_limits(phase, site, monkeypatch, limit, most):
    monkeypatch.setattr(f"truewheel.{limit}", most)
    build = phase()
    assert build.get(site.put("first", "1234")) == b"1234"
    with pytest.raises(JobError, match="which is the limit"):
        build.get(site.put("second", "12345"))


def test_a_size_is_refused_as_soon_as_it_is_announced(phase, site):
    site.answers["/huge"] = 200, {"Content-Length": 1 << 40}, b""
    with pytest.raises(JobError, match="larger than 2 GiB"):
        phase().get(f"{site.url}/huge")


def test_truewheels_own_files_need_no_listing(phase, site, monkeypatch):
    monkeypatch.setattr("truewheel.services.downloads.OWN_FILES", {f"{site.url}/.*": "wrapper/downloader.sh"})
    build = phase(hosts=(), locked=True)
    assert build.get(f"{site.url}/install").startswith(b"#!")
    assert not build.passes().served
    assert not site.requests


@pytest.mark.parametrize("name", ["smart.git", "dumb"])
def test_a_clone_sees_only_pinned_commits(phase, site, name, empty_store, commits):
    upstream = Upstream(site, name)
    first, second = upstream.commit({"file": "1"}), upstream.commit({"file": "2"}, tag="v1")
    refs = (build := phase()).refs(upstream)
    assert refs["refs/tags/v1^{}"] == refs["HEAD"] == second
    lock = build.passes()

    upstream.commit({"file": "3"}, tag="v2")
    upstream.git("repack", "-adq")
    empty_store()
    build = phase(lock, locked=True)
    assert build.refs(upstream) == refs
    assert commits(build.objects(upstream, "refs")) == {first, second}
    with pytest.raises(LockError, match=f"does not pin the commit {first}"):
        build.objects(upstream, first)


def test_a_shallow_clone_fetches_no_history_and_a_commit_gets_its_own_pin(phase, site, commits):
    upstream = Upstream(site)
    _, wanted, _ = (upstream.commit({"file": text}) for text in "123")
    build = phase()
    assert commits(build.objects(upstream, wanted, depth=1)) == {wanted}
    assert build.objects(upstream, "1" * 40).status == 502
    assert commits(phase(build.passes(), locked=True, offline=True).objects(upstream, wanted, depth=1)) == {wanted}


def test_a_deleted_branch_is_left_out_and_a_rewritten_tag_is_refused(phase, site, empty_store):
    (upstream := Upstream(site)).commit({"file": "1"}, tag="v1")
    upstream.git("switch", "-qc", "topic")
    upstream.commit({"file": "2"})
    upstream.git("switch", "-q", "main")
    (build := phase()).refs(upstream)
    lock = build.passes()

    def drop(*command):
        for args in (command, ("reflog", "expire", "--expire=now", "--all"), ("prune",)):
            upstream.git(*args)
        empty_store()
        return phase(lock, locked=True)

    with pytest.raises(Replay):
        (build := drop("branch", "-D", "topic")).objects(upstream, "refs")
    assert "refs/heads/topic" not in build.refs(upstream)
    assert build.objects(upstream, "refs").status == 200
    with pytest.raises(LockError, match="pinned for refs/tags/v1"):
        drop("tag", "-fam", "Again", "v1").objects(upstream, "refs")


@pytest.mark.parametrize(
    "said", ["fatal: Remote branch v2 not found in", "error: pathspec '{commit:.8}' did not match"]
)
def test_a_newer_tag_or_commit_is_pinned_when_the_build_lacks_it(phase, site, said):
    old = (upstream := Upstream(site)).commit({"file": "1"}, tag="v1")
    (build := phase()).refs(upstream)
    lock = build.passes()
    upstream.commit({"file": "2"}, tag="v1")
    said = said.format(commit=(new := upstream.commit({"file": "3"}, tag="v2")))

    (build := phase(lock, locked=True)).refs(upstream)
    with pytest.raises(LockError, match="stale"):
        build.fails(said)
    (build := phase(lock)).refs(upstream)
    build.fails("error: 'x' undeclared\nfatal: invalid reference: v3")
    with pytest.raises(Replay):
        build.fails(said)
    refs = build.refs(upstream)
    assert (refs["refs/tags/v1^{}"], refs["refs/tags/v2^{}"]) == (old, new)


def test_a_repository_is_held_to_the_same_hosts_and_limits(phase, site, other, monkeypatch):
    commit = (upstream := Upstream(other)).commit({"file": "1"})
    greeting = "info/refs?service=git-upload-pack"
    upstream.url = site.redirect("old/info/refs", f"{upstream.url}/{greeting}").removesuffix("/info/refs")
    build = phase()
    assert build.service.answer(f"refs/{upstream.url}").status == 502
    assert other.host in build.fails().guess
    assert not other.requests

    build = phase(hosts=(site.host, other.host))
    assert build.refs(upstream)["HEAD"] == commit
    monkeypatch.setattr("truewheel.fetch.downloads.MOST_DOWNLOAD", 200)
    with pytest.raises(JobError, match="which is the limit"):
        build.objects(upstream, commit)


def test_a_job_that_is_stopped_does_not_wait_for_its_download():
    token, released = CancelToken(), threading.Event()

    def endless(_text):
        token.cancel()
        assert released.wait(60)

    with pytest.raises(Interrupted), answering(endless, token) as channel:
        channel.ask("download/GET/").result(30)
    released.set()
