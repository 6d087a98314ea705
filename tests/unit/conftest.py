"""Small projects on disk, real git, and the command line."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pytest

from support.fakes import FakeProject
from truewheel.cli import main
from truewheel.observer import Observer
from truewheel.plan.jobs import plan_jobs
from truewheel.plan.stack import Stack
from truewheel.source.project import open_project
from truewheel.source.snapshot import take_snapshot


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test starts in an empty folder, with no store and none of the developer's git settings."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("GIT_", "CIBW_", "FORCE_COLOR", "TTY_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TRUEWHEEL_CACHE", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "no-config"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def sample(tmp_path):
    """The end-to-end tests' project, whose commands run in this process with a fake sandbox and fake fetchers."""
    return FakeProject(tmp_path / "sample", tmp_path / "out")


@pytest.fixture
def write(tmp_path):
    """Writes files below a folder of the test, and returns that folder."""

    def write(files, folder="demo"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return tmp_path / folder

    return write


@pytest.fixture
def project(write, tmp_path):
    """Opens the project `demo`. The text continues its `[project]` table."""

    def project(pyproject="", files=None, folder="demo"):
        text = f'[project]\nname = "demo"\n{dedent(pyproject)}'
        return open_project(write({"pyproject.toml": text, **(files or {})}, folder), tmp_path / "unpacked")

    return project


@pytest.fixture
def resolve(project):
    def resolve(pyproject="", files=None, configs=(), python=None):
        return Stack(project(pyproject, files), configs).resolve(python)

    return resolve


@pytest.fixture
def plan(project):
    """The job for one Python."""

    def plan(pyproject="", files=None, configs=(), python="3.12", **options):
        [job] = plan_jobs(project(pyproject, files), configs, [python], **options)
        return job

    return plan


@pytest.fixture
def git():
    def git(folder, *args):
        settings = ["user.name=Tester", "user.email=tester@example.invalid", "protocol.file.allow=always"]
        argv = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, args)]
        return subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    return git


@pytest.fixture
def commit(git):
    """Commits all of a folder, which becomes a repository if it is none."""

    def commit(folder, tag=None):
        if not (folder / ".git").exists():
            git(folder, "init", "-q", "-b", "main")
        git(folder, "add", "-A")
        git(folder, "commit", "-q", "--allow-empty", "-m", "Change")
        if tag:
            git(folder, "tag", "-a", "-m", "Release", tag)
        return folder

    return commit


@pytest.fixture
def snapshot(tmp_path):
    """Copies a source as a run would. `files` names every file and link of the copy, outside git's own folders."""

    def snapshot(source, never=(), outputs=(), include=()):
        opened = open_project(source, tmp_path / "unpacked")
        taken = take_snapshot(
            opened, tmp_path / "copy", never=never, outputs=outputs, include=include, observer=Observer()
        )
        found = [path for path in taken.folder.rglob("*") if path.is_symlink() or path.is_file()]
        names = {path.relative_to(taken.folder) for path in found}
        return SimpleNamespace(**vars(taken), files={str(name) for name in names if ".git" not in name.parts})

    return snapshot


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the `truewheel` command's entry point."""

    def cli(*args, folder=Path()):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", ["truewheel", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        rows = [" ".join(line.split()) for line in out.splitlines()]
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err, rows=rows)

    return cli
