"""`truewheel toolchain image`, under the real cibuildwheel."""

import json
import os
import subprocess
import sys
import tarfile

import docker
import pytest

from support import machine
from support.command import PYTHON, Outcome, abi, truewheel
from support.project import module


@pytest.fixture
def tag():
    machine.require_sandbox("docker")
    return f"truewheel:test-{os.urandom(4).hex()}"


def test_cibuildwheel_builds_in_the_image_with_the_configs_flags(project, tag, tmp_path):
    project.write("native.cpp", module("std::to_string(SIZE).size()", prelude="#include <string>"))
    project.setup(sources=["native.cpp"])
    project.settings(cxxflags="-DSIZE=1234")
    made = truewheel("toolchain", "image", "--python", PYTHON, "--tag", tag, cwd=project.folder)
    assert f'manylinux-x86_64-image = "{tag}"' in made.output

    # The container has no network, so its one requirement is a file beside the project.
    download = [sys.executable, "-m", "unearth", "--download", project.folder / "links", "setuptools"]
    subprocess.run(download, check=True, capture_output=True)
    project.settings(
        "cibuildwheel",
        manylinux_x86_64_image=tag,
        container_engine="docker; create_args: --network=none; disable_host_mount: true",
        environment={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/project/links"},
    )
    argv = [
        sys.executable,
        "-m",
        "cibuildwheel",
        f"--only={abi(PYTHON)}-manylinux_x86_64",
        f"--output-dir={project.out}",
    ]
    done = subprocess.run(argv, cwd=project.folder, capture_output=True, text=True)
    docker.from_env().images.remove(tag)
    built = Outcome(done.returncode, done.stdout + done.stderr, project.out)
    assert "manylinux" in built.wheel.name
    assert built.evaluate() == 4


@pytest.mark.slow
def test_the_image_can_be_written_to_a_file(tag, tmp_path):
    made = truewheel("toolchain", "image", "--python", PYTHON, "--tag", tag, "--output", "image.tar", cwd=tmp_path)
    assert made.status == 0, made.output
    with tarfile.open(tmp_path / "image.tar") as archive:
        (manifest,) = json.load(archive.extractfile("manifest.json"))
        assert manifest["RepoTags"] == [tag]
        assert set(manifest["Layers"]) <= set(archive.getnames())
    (tmp_path / "image.tar").unlink()
