"""Paths that the user names, and standard streams that fail."""

import os
import subprocess
from pathlib import Path

import click
import pytest

from support.command import TRUEWHEEL
from truewheel.cli import truewheel
from truewheel.commands.image import is_own_image
from truewheel.observer import Observer
from truewheel.sandbox import image
from truewheel.sandbox.interface import Root

_RELEASE = Path(__file__).parents[2] / "samples/0.1.0/release"


def _parameters(command):
    yield from command.params
    for below in getattr(command, "commands", {}).values():
        yield from _parameters(below)


def test_no_path_may_be_empty():
    paths = [it for it in _parameters(truewheel) if isinstance(it.type, click.Path) or it.metavar in ("DIR", "FILE")]
    assert paths
    for parameter in paths:
        with pytest.raises(click.BadParameter, match="empty"):
            parameter.type.convert("", parameter, None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("image.tar", ["toolchain", "image", "--output", "mine/image.tar"]),
        ("junit.xml", ["build", "--reports", "mine"]),
        ("summary.md", ["ci", "run", "--reports", "mine"]),
        ("no-label/index.html", ["publish", _RELEASE, "--index-dir", "mine"]),
    ],
)
def test_a_file_of_the_users_is_not_replaced(cli, write, name, words):
    folder = write({name: "by hand"}, "mine")
    done = cli(*words)
    assert done.status == 2
    assert name in done.err
    assert [path.read_text() for path in folder.rglob("*") if path.is_file()] == ["by hand"]


def test_an_earlier_image_is_known(write, tmp_path):
    root = Root(parts=(), skeleton=write({"file": ""}))
    Path("image.tar").write_bytes(b"".join(image.archive(root, "any:name", {}, tmp_path, Observer())))
    assert is_own_image(Path("image.tar"))


@pytest.mark.parametrize(("redirection", "status"), [(">&- <&- 2>&-", 0), (">/dev/full", 3)])
def test_an_output_that_cannot_be_written(redirection, status):
    done = subprocess.run(["sh", "-c", f'"$@" configs {redirection}', "sh", *TRUEWHEEL], capture_output=True)
    assert done.returncode == status
    assert done.stderr == (b"error: cannot write to standard output: No space left on device\n" if status else b"")


def test_a_run_whose_reader_has_left_keeps_its_status_and_its_reports():
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*TRUEWHEEL, "build"], stdout=writer, stderr=writer).returncode == 2
    os.close(writer)
    assert "not a Python project" in Path("wheelhouse/.reports/run.json").read_text()
