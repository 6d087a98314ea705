"""Exported pipelines, checked by the services' own tools."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from support import machine
from support.command import PYTHON, TOP, abi, truewheel
from truewheel.fetch.conda_forge import CondaForge
from truewheel.locks.model import Spec
from truewheel.observer import Observer
from truewheel.store.disk import Store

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
    lock = CondaForge(store).resolve(("actionlint", spec))
    return CondaForge(store).fetch(lock) / "bin/actionlint"


def test_github(project, actionlint):
    path, workflow = _export(project, "github")
    subprocess.run([actionlint, path], check=True)
    *cells, gather = workflow["jobs"].values()
    assert [(job["name"].partition("-")[2], job["runs-on"], "continue-on-error" in job) for job in cells] == [
        ("x86_64-release", "ubuntu-latest", False),
        ("x86_64-release+avx2", "ubuntu-latest", True),
        ("macos (not hermetic)", "macos-latest", False),
        ("windows (not hermetic)", "windows-latest", False),
        ("musllinux (not hermetic)", "ubuntu-latest", False),
    ]
    assert gather["needs"] == list(workflow["jobs"])[:-1]
    assert gather["steps"][-1]["uses"].startswith("actions/attest-build-provenance@")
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


@pytest.mark.slow
def test_the_release_workflow_releases_in_one_job_and_signs_and_publishes_in_another(project, actionlint):
    project.write(f"ci/{_NAME}.toml", f'python = "{PYTHON}"')
    project.write("release/policy.toml", 'tag-prefix = "c++/"')
    done = truewheel("ci", "export", "github", "--release", cwd=project.folder)
    subprocess.run([actionlint, project.write("../pipeline.yml", done.output)], check=True)
    workflow = yaml.safe_load(done.output)
    assert workflow["on"] == {"push": {"tags": [r"c\+\+/[0-9]*"]}}
    build, publish = workflow["jobs"].values()
    assert "permissions" not in build
    assert publish["permissions"]["id-token"] == publish["permissions"]["attestations"] == "write"
    verify, attest, upload = publish["steps"][-3:]
    assert attest["uses"].startswith("actions/attest-build-provenance@")

    machine.quickest_sandbox()
    project.make_releasable("c++/2.0")
    script = [build["steps"][3]["run"], verify["run"], f"{upload['run']} --index-dir index"]
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", "\n".join(script)], cwd=project.folder, env=env, check=True)
    assert (project.folder / attest["with"]["subject-checksums"]).is_file()


@pytest.mark.parametrize(("name", "flags"), [("presubmit", []), ("release", ["--release"])])
def test_this_repositorys_workflows_are_current(tmp_path, name, flags):
    truewheel("ci", "export", "github", name, *flags, "--output", tmp_path / "new.yml", cwd=TOP)
    assert (TOP / f".github/workflows/{name}.yml").read_text() == (tmp_path / "new.yml").read_text()


def test_this_repositorys_workflows_are_valid_and_pin_an_action_alike(actionlint):
    paths = sorted(TOP.glob(".github/workflows/*.yml"))
    subprocess.run([actionlint, *paths], check=True)
    workflows = {path.stem: yaml.safe_load(path.read_text())["jobs"].values() for path in paths}
    actions = {step["uses"] for jobs in workflows.values() for job in jobs for step in job["steps"] if "uses" in step}
    assert len({action.partition("@")[0] for action in actions}) == len(actions)
    (job,) = workflows["tests"]
    sessions = " ".join(job["strategy"]["matrix"]["sessions"]).split()
    assert sessions == " ".join(re.findall(r"bootstrap.py -s (.*)", (TOP / ".ci/run").read_text())).split()
