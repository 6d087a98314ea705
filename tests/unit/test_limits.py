"""Input past a limit, and links that leave the project."""

import gzip
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from truewheel import limits


def test_an_sdist_is_refused_by_its_headers_before_anything_is_unpacked(cli):
    member = tarfile.TarInfo("demo-1.0/huge")
    member.size = 9 << 30
    Path("demo-1.0.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    done = cli("build", "demo-1.0.tar.gz")
    assert done.status == 2
    assert "with demo-1.0/huge it holds more than 8 GiB" in done.err


def test_a_folder_is_refused_before_anything_is_copied(cli, project):
    with open(project().folder / "huge", "wb") as file:
        file.truncate(9 << 30)
    done = cli("build", "demo")
    assert done.status == 2
    assert "with huge it holds more than 8 GiB" in done.err


@pytest.mark.parametrize(("name", "command"), [("demo-1.0.zip", "build"), ("demo-1.0-py3-none-any.whl", "audit")])
def test_too_many_members_and_one_that_leaves_its_folder(cli, monkeypatch, name, command):
    with zipfile.ZipFile(name, "w") as archive:
        for member in ("a", "b", "c/../../d"):
            archive.writestr(member, "")
    assert "its member 'c/../../d' would land outside" in cli(command, name).err
    monkeypatch.setattr(limits, "MOST_FILES", 1)
    assert "it has more than 1 files" in cli(command, name).err


def test_settings_that_are_too_long_or_too_deep(cli, project):
    path = project().folder / "pyproject.toml"
    path.write_text("a = " + "[" * 5000)
    assert "is not valid TOML" in cli("configs", "--source", "demo").err
    os.truncate(path, 17 << 20)
    assert "is larger than 16 MiB" in cli("configs", "--source", "demo").err


@pytest.mark.parametrize(
    ("folder", "command"),
    [("build_configs", ["configs"]), ("ci", ["ci", "list"]), ("release", ["release", "--dry-run"])],
)
def test_settings_are_never_read_through_a_link_that_leaves_the_project(cli, project, write, folder, command):
    (project().folder / folder).symlink_to(write({"outside.toml": ""}, "elsewhere"))
    done = cli(*command, folder="demo")
    assert done.status == 2
    assert "outside.toml is a link that leaves the project" in done.err
