"""`truewheel build`, as far as it goes without a sandbox."""

import json
import shutil
from pathlib import Path

import pytest

PYPROJECT = """
    [build-system]
    requires = ["meson-python"]
    build-backend = "mesonpy"
    [tool.cibuildwheel]
    container-engine = "podman"
    before-build = "touch ran"
    test-command = "pytest {project}/tests"
    test-requires = "pytest"
"""


def job_names(result):
    return [line.split()[0] for line in result.out.splitlines() if line.startswith("cp3")]


def test_a_dry_run_prints_the_jobs_and_their_commands_and_does_nothing(cli, project, tmp_path):
    folder = project(PYPROJECT, {"setup.py": "open('ran', 'w')"}).folder
    before = set(tmp_path.rglob("*"))
    result = cli("build", "--dry-run", "--python", "3.13,3.12", "--config", "release", "--config=avx2", folder=folder)
    assert result.status == 0
    assert job_names(result) == ["cp312-x86_64-release+avx2", "cp313-x86_64-release+avx2"]
    expected = {"build-requires meson-python", "before-build touch ran", "test pytest /project/tests"}
    assert set(result.rows) >= {*expected, "output wheelhouse/avx2/"}
    assert "-march=x86-64-v3" in result.out
    assert result.err.count("'container-engine' is ignored") == 1
    assert set(tmp_path.rglob("*")) == before


def test_a_dry_run_of_an_sdist_without_tests(cli, project):
    project(PYPROJECT)
    sdist = shutil.make_archive("demo-1.0", "gztar", base_dir="demo")
    result = cli("build", sdist, "--dry-run", "--python=3.14t", "--no-test", "--out", "my wheels")
    assert (result.status, job_names(result)) == (0, ["cp314t-x86_64-release"])
    assert "output my wheels/" in result.rows
    assert "pytest" not in result.out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["demo/pyproject.toml"], "is not an sdist"),
        (["demo", "--config", "avx3"], "there is no config 'avx3'"),
        (["demo", "--config", ""], "--config"),
        (["demo", "--python", "3.1"], "there is no Python '3.1'"),
        (["demo", "--jobs", "0"], "--jobs"),
        (["demo", "--sandbox", "chroot"], "bwrap"),
        (["demo", "--offline", "--refresh"], "--refresh needs the network"),
        (["demo", "--locked"], "--locked needs a truewheel.lock"),
    ],
)
def test_wrong_usage_has_status_2_and_names_the_cause(cli, project, args, message):
    project()
    result = cli("build", "--dry-run", *args)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_bad_settings_stop_a_build_and_the_reports_say_so(cli, project):
    project('[tool.truewheel]\nbefore-biuld = "make"')
    result = cli("build", "demo")
    assert result.status == 2
    assert "demo/pyproject.toml [tool.truewheel]: unknown setting 'before-biuld'" in result.err
    assert "did you mean 'before-build'?" in result.err
    assert json.loads(Path("wheelhouse/.reports/run.json").read_text())["exit-status"] == 2
    assert "before-biuld" in Path("wheelhouse/.reports/junit.xml").read_text()
