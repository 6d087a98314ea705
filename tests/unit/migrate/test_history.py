"""What each release of cibuildwheel builds."""

import os
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.version import Version

from truewheel.migrate import history


def test_the_newest_release_is_the_one_that_truewheel_has():
    assert history.pin_of(Version(metadata.version("cibuildwheel"))) == ""


def test_the_list_of_wheels_is_the_one_that_cibuildwheel_prints(imported, job, tmp_path):
    variables = {"CIBW_ARCHS": "auto, i686 aarch64", "CIBW_ENABLE": "pypy graalpy", "CIBW_SKIP": "cp31{1,2}-musl*"}
    made = imported(job(f"runs-on: ubuntu-latest\nenv: {variables}\nsteps: [run: pipx run cibuildwheel]"), "")
    argv = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers"]
    printed = subprocess.check_output(argv, cwd=tmp_path / "demo", env=os.environ | variables, text=True)
    assert made.wheels == set(printed.split())


@pytest.mark.parametrize(
    ("release", "variables", "abis", "archs"),
    [
        ("2.16.5", {}, "cp310 cp311 cp312 pp310", "i686 x86_64"),
        ("2.19.2", {"CIBW_PRERELEASE_PYTHONS": 1}, "cp310 cp311 cp312 cp313 pp310", "i686 x86_64"),
        ("2.21.3", {"CIBW_FREE_THREADED_SUPPORT": True}, "cp310 cp311 cp312 cp313 cp313t pp310", "i686 x86_64"),
        ("3.0.1", {"CIBW_ENABLE": "pypy"}, "cp310 cp311 cp312 cp313 pp310 pp311", "x86_64"),
        (
            "3.2.1",
            {"CIBW_ENABLE": "pypy cpython-freethreading"},
            "cp310 cp311 cp312 cp313 cp313t cp314 cp314t pp311",
            "x86_64",
        ),
        ("4.1.0", {}, "cp310 cp311 cp312 cp313 cp314 cp314t", "x86_64"),
    ],
)
def test_the_wheels_are_those_of_the_pinned_release(imported, job, release, variables, abis, archs):
    steps = f"runs-on: ubuntu-latest\nsteps: [{{uses: pypa/cibuildwheel@v{release}, env: {variables}}}]"
    made = imported(job(steps), 'requires-python = ">=3.10"')
    wheels = {name for name in made.wheels if "manylinux" in name}
    assert wheels == {f"{abi}-manylinux_{arch}" for abi in abis.split() for arch in archs.split()}
    assert made.cells["cp312-musllinux_x86_64"].handover.requirement == f"cibuildwheel=={release}"
    assert made.settings["glibc"] == ("2.17" if release < "3" else "2.28")


@pytest.mark.parametrize(
    ("steps", "files", "expected"),
    [
        (f"- uses: pypa/cibuildwheel@{'a' * 40}  # v3.1.3", {}, "3.1.3"),
        ("- uses: pypa/cibuildwheel@v2.23", {}, "2.23.4"),
        ("- run: pip install 'cibuildwheel[uv]<3.3'\n- run: python -m cibuildwheel", {}, "3.2.1"),
        ("- run: pip install -r ci.txt && cibuildwheel", {"ci.txt": "twine\ncibuildwheel==3.3.0 \\\n"}, "3.3.0"),
        ("- run: uvx --from cibuildwheel==3.4.0 cibuildwheel", {}, "3.4.0"),
        ("- run: uvx cibuildwheel@3.1.1", {}, "3.1.1"),
        ("- run: uv run cibuildwheel", {"uv.lock": '[[package]]\nname = "cibuildwheel"\nversion = "3.2.0"'}, "3.2.0"),
        ("- run: pipx run cibuildwheel", {}, None),
    ],
)
def test_the_release_is_found_wherever_it_is_pinned(imported, job, steps, files, expected):
    made = imported(job(f"runs-on: macos-15\nsteps:\n{steps}"), files=files)
    assert made.matrix.get("cibuildwheel-version") == expected
    assert "cp312-macosx_arm64" in made.wheels


def test_a_commit_without_a_version_is_reported(imported, job):
    made = imported(job(f"runs-on: macos-15\nsteps: [uses: pypa/cibuildwheel@{'a' * 40}]"))
    assert f"cibuildwheel@{'a' * 40} is not known" in made.notes


def test_an_option_that_was_no_default_then_is_kept(imported, job):
    command = "delvewheel repair -w {dest_dir} -v {wheel}"
    steps = f"[{{uses: pypa/cibuildwheel@v3.2.1, env: {{CIBW_REPAIR_WHEEL_COMMAND: '{command}'}}}}]"
    made = imported(job(f"runs-on: windows-2025\nsteps: {steps}"))
    assert made.told("cp312-win32")["CIBW_REPAIR_WHEEL_COMMAND"] == command
