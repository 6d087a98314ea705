"""Exported pipelines, checked by the services' own tools."""

import os
import subprocess
import sys

import pytest
import yaml

from support import machine
from support.command import PYTHON, TOP, abi, truewheel
from truewheel.locks.model import VERSION, PartLock, Spec
from truewheel.observer import Observer
from truewheel.store import conda
from truewheel.store.disk import Store
from truewheel.store.prefixes import ensure_prefix

_NAME = "it's: #1 $HOME"
_MATRIX = f"""
    configs = ["release", "release,avx2"]
    python = "{PYTHON}"
    allow-failure = ["*avx2"]
    include = [{{ platform = "macos" }}, {{ platform = "windows" }}, {{ platform = "musllinux" }}]
"""


def _export(project, service):
    project.write(f"ci/{_NAME}.toml", _MATRIX)
    done = truewheel("ci", "export", service, _NAME, cwd=project.folder)
    assert done.status == 0, done.output
    return project.write("pipeline.yml", done.output), yaml.safe_load(done.output)


@pytest.fixture(scope="module")
def actionlint():
    store, spec = Store(Observer()), Spec(("actionlint",))
    lock = PartLock(VERSION, "actionlint", spec, conda.solve("actionlint", spec, store))
    return ensure_prefix(lock, store, offline=False) / "bin/actionlint"


def test_github(project, actionlint):
    path, workflow = _export(project, "github")
    subprocess.run([actionlint, path, TOP / ".github/workflows/presubmit.yml"], check=True)
    *cells, gather = workflow["jobs"].values()
    assert [(job["name"].partition("-")[2], job["runs-on"], "continue-on-error" in job) for job in cells] == [
        ("x86_64-release", "ubuntu-latest", False),
        ("x86_64-release+avx2", "ubuntu-latest", True),
        ("macos (not hermetic)", "macos-latest", False),
        ("windows (not hermetic)", "windows-latest", False),
        ("musllinux (not hermetic)", "ubuntu-latest", False),
    ]
    assert gather["needs"] == list(workflow["jobs"])[:-1]
    assert cells[2]["env"]["CIBW_BUILD"] == f"{abi(PYTHON)}-macosx_*"

    # A cell's own steps, after the one that installs truewheel.
    machine.quickest_sandbox()
    _, *script = (step["run"] for step in cells[1]["steps"] if "run" in step)
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "page.md"}
    subprocess.run(["bash", "-ec", "\n".join(script)], cwd=project.folder, env=os.environ | env, check=True)
    assert [wheel.parent.name for wheel in project.folder.glob("wheelhouse/**/*.whl")] == ["avx2"]
    assert "passed" in (project.folder / "page.md").read_text()


def test_gitlab(project):
    path, pipeline = _export(project, "gitlab")
    subprocess.run([sys.executable, "-m", "check_jsonschema", "--builtin-schema=gitlab-ci", path], check=True)
    jobs = {name: job for name, job in pipeline.items() if "script" in job}
    assert len(jobs) == 6
    assert jobs[f"{abi(PYTHON)}-x86_64-release+avx2"]["allow_failure"]
    assert ".truewheel/v1/compiler-cache" in jobs[f"{abi(PYTHON)}-x86_64-release"]["cache"][1]["paths"]


def test_text_that_github_would_evaluate_is_refused(project):
    project.write("ci/${{ secrets.X }}.toml", "")
    assert "as plain text" in truewheel("ci", "export", "github", cwd=project.folder).refusal(2)


def test_this_repositorys_workflow_is_current(tmp_path):
    truewheel("ci", "export", "github", "presubmit", "--output", tmp_path / "new.yml", cwd=TOP)
    assert (TOP / ".github/workflows/presubmit.yml").read_text() == (tmp_path / "new.yml").read_text()
