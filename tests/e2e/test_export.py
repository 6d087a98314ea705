"""Exported pipelines, checked by the services' own tools and run on this machine."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import docker
import pytest
import yaml

from support import machine, workflows
from support.command import OTHER_PYTHON, PYTHON, TOP, abi, truewheel
from support.processes import wait_until
from support.project import Project
from truewheel.ci.export.actions import ACTIONS
from truewheel.fetch.conda_forge import CondaForge
from truewheel.locks.model import Spec
from truewheel.observer import Observer
from truewheel.store.disk import Store

_NAME = "it's: #1 $HOME"
_MATRIX = """
    configs = ["release", "release,avx2"]
    python = ["3.12", "3.13", "3.14t"]
    install = "."
    allow-failure = ["*avx2"]
    schedule = "30 2 * * 1"
    timeout = "20m"
    include = [
      { platform = "musllinux", archs = ["x86_64", "aarch64", "s390x"] },
      { platform = "macos", archs = ["x86_64", "arm64"] },
      { platform = "windows", cibuildwheel = { test-command = "echo '${{ x }}' \\"$Y\\"\\nexit" } },
      { platform = "windows", archs = "ARM64" },
      { platform = "ios" }, { platform = "android" }, { platform = "pyodide" },
    ]
"""
_POLICY = """
    triggers = ["tag", "github-release", "manual"]
    trial-upload = true
    github-release = true
"""
_OWN = sorted(TOP.glob(".github/workflows/*.yml"))


@pytest.fixture(scope="module")
def actionlint():
    store, spec = Store(Observer()), Spec(("actionlint",))
    lock = CondaForge(store).resolve(("actionlint", spec))
    return CondaForge(store).fetch(lock) / "bin/actionlint"


def _export(project, service, *flags):
    path = project.folder.parent / f"{service}{''.join(flags)}.yml"
    done = truewheel("ci", "export", service, _NAME, *flags, "--output", path, cwd=project.folder)
    assert done.status == 0, done.output
    return path


@pytest.fixture
def both_kinds(tmp_path):
    """Exports a matrix that needs every step there is."""
    project = Project(tmp_path / "sample", tmp_path / "out")
    project.settings(languages=["rust"], test_command="true")
    project.write(f"ci/{_NAME}.toml", _MATRIX)
    project.write("release/policy.toml", _POLICY)
    return lambda service: [_export(project, service), _export(project, service, "--release")]


def test_actionlint_and_zizmor_pass_the_exports_and_this_repositorys_workflows(both_kinds, actionlint):
    paths = [*both_kinds("github"), *_OWN]
    subprocess.run([actionlint, *paths], check=True)
    zizmor = [f"{os.path.dirname(sys.executable)}/zizmor", "--offline", "--persona=auditor", "--strict-collection"]
    found = subprocess.run([*zizmor, "--format=json", "--no-exit-codes", *paths], check=True, capture_output=True)
    assert [
        it["ident"] for it in json.loads(found.stdout) if it["determinations"]["severity"] in ("High", "Medium")
    ] == []


def test_gitlabs_schema_passes_the_exports(both_kinds):
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=gitlab-ci"]
    subprocess.run([*check, *both_kinds("gitlab")], check=True)


@pytest.mark.parametrize(("name", "flags"), [("presubmit", []), ("release", ["--release"])])
def test_this_repositorys_workflows_are_current(tmp_path, name, flags):
    truewheel("ci", "export", "github", name, *flags, "--output", tmp_path / "new.yml", cwd=TOP)
    assert (TOP / f".github/workflows/{name}.yml").read_text() == (tmp_path / "new.yml").read_text()


def test_this_repositorys_tests_run_as_they_do_here_and_with_the_same_actions():
    text = (TOP / ".github/workflows/tests.yml").read_text()
    pinned = {f"actions/{name}@{commit} # {version}" for name, (commit, version) in ACTIONS.items()}
    assert set(re.findall("uses: (.*)", text)) <= pinned
    (job,) = yaml.safe_load(text)["jobs"].values()
    sessions = " ".join(job["strategy"]["matrix"]["sessions"]).split()
    assert sessions == " ".join(re.findall(r"bootstrap.py -s (.*)", (TOP / ".ci/run").read_text())).split()


@pytest.mark.slow
def test_the_jobs_of_an_ordinary_workflow_build_and_gather(project, tmp_path):
    machine.quickest_sandbox()
    project.write(f"ci/{_NAME}.toml", f'configs = "release,avx2"\npython = "{PYTHON}"\ninstall = "."')
    project.commit()
    runner = workflows.Runner(project.folder, tmp_path / "runs")
    runner.run(yaml.safe_load(_export(project, "github").read_text()), {"github.ref_type": "branch"}, lambda _: {})
    assert runner.ran == ["check", f"{abi(PYTHON)}-x86_64-release+avx2", "gather"]
    assert [wheel.parent.name for wheel in runner.artifacts.glob("wheelhouse/**/*.whl")] == ["avx2"]
    assert "passed" in (runner.folder / "summary.md").read_text()


@contextmanager
def _index(folder):
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["-i", "127.0.0.1", "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback"]
    server = subprocess.Popen([sys.executable, "-m", "pypiserver", "run", *options, folder], stdout=subprocess.DEVNULL)

    def answers():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(answers, seconds=60)
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}/", folder=folder)
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def image():
    machine.require_sandbox("docker")
    made = truewheel("toolchain", "image", "--python", PYTHON, "--tag", tag := f"truewheel:test-{os.urandom(4).hex()}")
    assert made.status == 0, made.output
    yield tag
    docker.from_env().images.remove(tag)


@pytest.mark.slow
def test_the_jobs_of_a_release_lead_to_wheels_that_pip_installs_from_the_index(project, image, tmp_path):
    # The container has no network, so what cibuildwheel installs there is a part of the sdist.
    download = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "-d",
        project.folder / "links",
        "setuptools",
        "virtualenv",
    ]
    subprocess.run(download, check=True)
    project.write("MANIFEST.in", "graft links")
    project.write("checks/answer.py", "import sample, sys; assert (sample.answer(), sys.argv[1]) == (7, '${{ $a }}')")
    project.settings(before_build="test ! -e checks", test_command="python {project}/checks/answer.py '${{ $a }}'")
    matrix = f"""
        python = "{OTHER_PYTHON}"
        install = "."
        [[include]]
        platform = "manylinux"
        python = "{PYTHON}"
        [include.cibuildwheel]
        manylinux-x86_64-image = "{image}"
        container-engine = "docker; create_args: --network=none; disable_host_mount: true"
        dependency-versions = "latest"
        environment = {{ PIP_NO_INDEX = "1", PIP_FIND_LINKS = "/project/links" }}
    """
    project.write(f"ci/{_NAME}.toml", matrix)
    project.write("release/policy.toml", f'tag-prefix = "c++/"{_POLICY}')
    project.make_releasable("c++/2.0")
    workflow = yaml.safe_load(_export(project, "github", "--release").read_text())
    project.write("../bin/gh", f'#!/bin/sh\necho "$@" > {tmp_path}/gh.log\ntest "$2" != view').chmod(0o755)

    runner = workflows.Runner(project.folder, tmp_path / "runs")
    with _index(tmp_path / "trial") as trial, _index(tmp_path / "real") as real:

        def machine_of(job):
            upload = {"TWINE_REPOSITORY_URL": (real if job == "publish" else trial).url}
            return upload | {
                "TWINE_USERNAME": "a",
                "TWINE_PASSWORD": "b",
                "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
            }

        runner.run(
            workflow, {"github.event_name": "push", "github.ref_type": "tag", "github.ref_name": "c++/2.0"}, machine_of
        )
        for python in (OTHER_PYTHON, PYTHON):
            pip = [sys.executable, "-m", "pip", "--isolated", "install", "-q", "--index-url", f"{real.url}simple"]
            wheel = ["--only-binary=:all:", "--python-version", python, "--target", tmp_path / python, "sample==2.0"]
            subprocess.run([*pip, *wheel], check=True, env={"PIP_CONFIG_FILE": os.devnull})
    subprocess.run(
        [sys.executable, "-c", "import sample; assert sample.answer() == 7"], cwd=tmp_path / PYTHON, check=True
    )

    cells = {f"{abi(OTHER_PYTHON)}-x86_64-release", f"{abi(PYTHON)}-manylinux (not hermetic)"}
    assert (runner.ran[0], set(runner.ran[1:3]), runner.ran[3:]) == (
        "sdist",
        cells,
        ["gather", "trial", "publish", "assets"],
    )
    files = sorted(os.listdir(real.folder))
    assert len(files) == 3
    assert sorted(os.listdir(trial.folder)) == files
    assert set(files) <= set(runner.signed)
    flags, _, attached = (tmp_path / "gh.log").read_text().partition(" -- c++/2.0 ")
    assert "--prerelease=false" in flags
    assert sorted(attached.split()) == [f"dist/{name}" for name in files]
