"""What an export may replace, and where its pipeline gets truewheel."""

import json
import os
from types import SimpleNamespace

import pytest

from truewheel.ci import origin
from truewheel.errors import SettingsError

_HASH = "ab" * 32
_GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0" * 20}}


@pytest.fixture
def export(write, cli):
    def export(*flags, matrix='install = "."'):
        folder = write({"pyproject.toml": "", "ci/m.toml": f"python = 3.12\n{matrix}"})
        return cli("ci", "export", "gitlab", *flags, folder=folder)

    return export


@pytest.fixture
def installed(monkeypatch):
    def installed(record):
        found = SimpleNamespace(read_text=lambda _name: record and json.dumps(record))
        monkeypatch.setattr(origin.metadata, "distribution", lambda _name: found)
        return origin.own_origin()

    return installed


def test_only_an_unedited_export_is_replaced(export, tmp_path):
    file = tmp_path / "out.yml"
    assert export("--output", file).status == 0
    assert export("--output", file, matrix='install = "./other"').status == 0
    whole = file.read_text()
    assert "./other" in whole
    for text in ("mine: 1\n", whole + "mine: 1\n", whole.replace("gather", "mine")):
        file.write_text(text)
        assert "--force" in export("--output", file).err
        assert file.read_text() == text
    assert export("--output", file, "--force").status == 0
    assert "mine" not in file.read_text()


def test_a_link_and_a_pipe_are_written_through(export, tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    assert export("--output", link).status == 0
    assert link.is_symlink()
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert export("--output", pipe).status == 0
        assert reader.read() == (tmp_path / "target").read_bytes()
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"url": "https://me:pw@git.test/a/b.git", **_GIT}, f"git+https://git.test/a/b.git@{'c0' * 20}"),
        (
            {"url": "ssh://git@git.test/b", "subdirectory": "c", **_GIT},
            f"git+ssh://git@git.test/b@{'c0' * 20}#subdirectory=c",
        ),
        (
            {"url": "https://files.test/b.zip", "archive_info": {"hashes": {"sha256": _HASH}}},
            f"https://files.test/b.zip#sha256={_HASH}",
        ),
    ],
)
def test_the_origin_is_pinned_and_has_no_credentials(installed, export, record, expected):
    assert installed(record) == origin.Origin(f"truewheel @ {expected}")
    assert f"pip install 'truewheel @ {expected}'" in export(matrix="").out


@pytest.mark.parametrize(
    "record",
    [
        None,
        {"url": "https://files.test/b.zip", "archive_info": {}},
        {"url": "https://files.test/b.zip?key=MADE_UP", "archive_info": {"hash": f"sha256={_HASH}"}},
        {"url": "https://git.test/MADE_UP/b", **_GIT},
    ],
)
def test_an_origin_that_cannot_be_pinned_or_shown_is_refused(installed, record):
    with pytest.raises(SettingsError) as caught:
        installed(record)
    assert "'install'" in caught.value.hint
    assert "MADE_UP" not in caught.value.message


def test_a_checkout_is_the_repository_itself_or_a_commit(installed, write, commit, git, monkeypatch):
    top = commit(write({"tools/pyproject.toml": ""}))
    record, head = {"url": (top / "tools").as_uri(), "dir_info": {}}, git(top, "rev-parse", "HEAD")
    assert installed(record).requirement == f"truewheel @ git+{top.as_uri()}@{head}#subdirectory=tools"
    assert "runners must have" in installed(record).note
    git(top, "remote", "add", "origin", "https://me:pw@git.test/b")
    git(top, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert installed(record) == origin.Origin(f"truewheel @ git+https://git.test/b@{head}#subdirectory=tools")
    monkeypatch.chdir(top)
    assert installed(record) == origin.Origin("./tools")


def test_a_password_in_the_matrix_reaches_no_pipeline(export):
    done = export(matrix='install = "git+https://me:MADE_UP@git.test/b"')
    assert done.status == 2
    assert "MADE_UP" not in done.out + done.err
