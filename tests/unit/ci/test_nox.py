"""A session for each cell."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nox.registry
import pytest

import truewheel.nox

_OLD, _NEW = "cp311-x86_64-release", "cp312-x86_64-release"


@pytest.fixture
def sample(sample):
    sample.setup("py_limited_api=True")
    sample.write(
        "ci/all.toml",
        f"""
        python = ["3.11", "3.12"]
        allow-failure = ["{_NEW}"]
        include = [{{ platform = "windows", archs = "x86", python = "3.12" }}]
        """,
    )
    return sample


@pytest.fixture
def run(sample, monkeypatch):
    """Runs a session's command with the fakes. Returns why it was skipped, if it was."""
    monkeypatch.chdir(sample.folder)
    monkeypatch.setattr(nox.registry, "_REGISTRY", {})
    assert truewheel.nox.sessions("all", prefix="w-") == [f"w-{_OLD}", f"w-{_NEW}", "w-cp312-win32"]

    def command(*argv):
        done = sample.truewheel(*argv[argv.index("truewheel") + 1 :])
        assert done.status == 0, done.output

    def run(name, *posargs):
        skipped = []
        nox.registry.get()[f"w-{name}"](SimpleNamespace(run=command, posargs=posargs, skip=skipped.append))
        return "".join(skipped)

    return run


def test_nox_lists_and_selects_the_cells_from_another_folder(sample):
    sample.write("noxfile.py", "import truewheel\ntruewheel.nox.sessions('ci/all.toml')\n")
    command = [sys.executable, "-m", "nox", "-f", sample.folder / "noxfile.py"]
    listed = {it["session"]: it for it in json.loads(subprocess.check_output([*command, "-l", "--json"]))}
    assert list(listed) == [_OLD, _NEW, "cp312-win32"]
    assert listed[_NEW]["tags"] == ["all", "cp312", "manylinux", "x86_64", "hermetic", "release"]
    assert f"test the wheel of {_OLD} if that is abi3. It may fail." in listed[_NEW]["description"]
    done = subprocess.run([*command, "-t", "cp312", "--", "--dry-run"], capture_output=True, text=True)
    assert (done.returncode, "only tested, if an earlier wheel is abi3" in done.stdout) == (0, True)
    assert "cp312-win32 skipped: only cibuildwheel builds it" in done.stderr


def test_a_later_python_tests_the_wheel_of_the_oldest_and_may_fail(sample, run):
    sample.settings(test_command="true")
    sample.fake.on_build = lambda guest: setattr(guest, "tag", "py3-none")
    assert run(_NEW) == ""
    assert [guest.python for guest in sample.fake.calls("BuildWheel")] == ["3.11"]
    assert Path(f"wheelhouse/.reports/w-{_NEW}/junit.xml").exists()
    sample.fake.on_test = lambda guest: guest.python == "3.12" and guest.fail()
    assert run(_NEW, "--no-cache") == "it failed, as it is allowed to"
    assert run(_NEW, "--dry-run") == ""


def test_a_wrong_name_is_explained(sample, monkeypatch):
    monkeypatch.chdir(sample.folder)
    with pytest.raises(truewheel.SettingsError, match="did you mean 'all'"):
        truewheel.nox.sessions("al")
