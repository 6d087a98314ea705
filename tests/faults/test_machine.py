"""Machines that lack something, and users who are not root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import machine
from support.command import TRUEWHEEL, Outcome
from support.processes import is_running
from support.project import Project
from support.users import NOBODY, as_nobody


def _doctor(site, *flags, prefix=(), env=None):
    variables = os.environ | {name: str(value) for name, value in (site.env | (env or {})).items()}
    done = subprocess.run(
        [*prefix, *TRUEWHEEL, "doctor", "--offline", *flags], env=variables, capture_output=True, text=True
    )
    assert not done.stderr
    return Outcome(done.returncode, done.stdout)


def _bubblewrap(site):
    machine.require_sandbox("bwrap")
    return [*site.entries("prefixes/bubblewrap-*/bin/bwrap"), "--dev-bind", "/", "/"]


def _as_a_user(site, *groups):
    return [] if os.geteuid() else as_nobody(_bubblewrap(site), *groups)


@pytest.fixture
def open_folder():
    """One that any user can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def test_a_sound_machine(site, both_sandboxes):
    found = _doctor(site)
    assert found.status == 0
    assert [line.split()[:2] for line in found.output.splitlines()[:5]] == [
        ["ok", name] for name in ("machine", "store", "git", "docker", "bwrap")
    ]


def test_no_engine(site, both_sandboxes, tmp_path):
    env, site.sandbox = {"DOCKER_HOST": f"unix://{tmp_path}/none"}, "docker"
    assert "no Docker engine answers" in site.build(env=env).refusal(3)
    assert _doctor(site, env=env).status == 0
    found = _doctor(site, "--sandbox=docker", env=env)
    assert found.status == 3
    assert "fix: start it or set DOCKER_HOST" in found.output
    site.assert_recovers()


def test_an_engine_that_refuses_the_user(site, engine, open_folder):
    os.chmod(engine.server_address, 0)
    site.sandbox, site.project = "docker", Project(open_folder / "sample", open_folder / "out")
    options = {"prefix": _as_a_user(site), "env": engine.variables | {"TRUEWHEEL_CACHE": open_folder / "store"}}
    assert "the Docker engine refuses this user" in site.build(**options).refusal(3)
    assert "fix: join the docker group" in _doctor(site, "--sandbox=docker", **options).output


@pytest.mark.slow
def test_an_engine_that_goes_away_mid_build(site, engine):
    site.sandbox = "docker"
    site.project.settings(before_build=f"sleep {site.word}")
    process = site.start(env=engine.variables)
    site.wait(process, lambda: is_running(site.word))
    engine.gone.set()
    assert "the Docker engine stopped answering" in site.finish(process).refusal(3)
    site.assert_recovers()


def test_user_namespaces_forbidden(site):
    prefix = [*_bubblewrap(site), "--unshare-user", "--disable-userns"]
    assert "user namespaces are forbidden" in site.build(prefix=prefix).refusal(3)
    found = _doctor(site, "--sandbox=bwrap", prefix=prefix)
    assert found.status == 3
    assert "sudo sysctl" in found.output
    site.assert_recovers()


def test_another_processor(site):
    assert "this is i686 Linux" in site.build(prefix=["setarch", "i686"]).refusal(3)
    found = _doctor(site, prefix=["setarch", "i686"])
    assert found.status == 3
    assert "fix: run it in a virtual machine" in found.output


def test_another_system(site, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, platform\nplatform.system = lambda: 'Darwin'\ndel os.sched_getaffinity"
    )
    assert "this is x86_64 Darwin" in site.build(env={"PYTHONPATH": tmp_path}).refusal(3)
    assert _doctor(site, env={"PYTHONPATH": tmp_path}).status == 3


def test_a_store_that_cannot_be_written(site, tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write to the store" in site.build(env={"TRUEWHEEL_CACHE": tmp_path / "file/store"}).refusal(3)
    assert "TRUEWHEEL_CACHE" in _doctor(site, env={"TRUEWHEEL_CACHE": tmp_path / "file/store"}).output


@pytest.mark.slow
def test_a_user_who_is_not_root_with_a_read_only_source_and_awkward_paths(site, sandbox, open_folder):
    site.unshare()
    expected = site.build().wheel.read_bytes()
    project = site.project = Project(open_folder / "the sourcé: 1,2", open_folder / "out: é 2")
    project.settings(
        before_build="mkdir -p /tmp/shut/in && chmod 0 /tmp/shut", test_requires=["six"], test_command="true"
    )
    project.commit()
    subprocess.run(["chmod", "-R", "a=rX", project.folder], check=True)
    before = sorted((path, path.lstat().st_ctime_ns) for path in project.folder.rglob("*"))
    site.sandbox, site.store = sandbox, Path(shutil.copytree(site.store, open_folder / "störe: a,b", symlinks=True))
    site.env = {"TRUEWHEEL_CACHE": site.store}
    socket = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    prefix = _as_a_user(site, *([socket.stat().st_gid] if sandbox == "docker" else []))
    user = NOBODY if prefix else os.geteuid()
    subprocess.run(["chown", "-hR", str(user), site.store], check=True)
    site.forget("prefixes/base-*")

    built = site.build(prefix=prefix, cache=True)
    assert built.wheel.read_bytes() == expected
    assert {path.lstat().st_uid for path in project.out.rglob("*")} == {user}
    assert not site.entries("scratch/*")
    assert sorted((path, path.lstat().st_ctime_ns) for path in project.folder.rglob("*")) == before
