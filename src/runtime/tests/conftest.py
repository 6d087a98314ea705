"""Tests of built wheels that need what a wheel does not hold: an emulator, the example or the manual."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename


def pytest_addoption(parser):
    parser.addoption("--wheelhouse", type=Path, default="wheelhouse", help="searched for tapegrad's wheels")


def pytest_generate_tests(metafunc):
    if "wheel" not in metafunc.fixturenames:
        return
    folder = metafunc.config.getoption("wheelhouse")
    tags = set(sys_tags())
    wheels = [path for path in sorted(folder.rglob("tapegrad-*.whl")) if tags & parse_wheel_filename(path.name)[3]]
    if not wheels:
        raise pytest.UsageError(f"{folder} holds no wheel of tapegrad for this Python; build one, or set --wheelhouse")
    metafunc.parametrize("wheel", wheels, ids=lambda path: path.name.split("-")[1])


@pytest.fixture
def python(wheel, tmp_path):
    """Runs a Python that imports tapegrad from the wheel."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)

    def run(*args, under=()):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        command = [*under, sys.executable, *args]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run
