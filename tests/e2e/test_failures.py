"""What a person is told when there is no wheel."""

from pathlib import Path

import pytest

from support.command import OTHER_PYTHON, PYTHON, abi
from support.project import module


def test_the_first_compiler_error_is_shown_with_job_step_and_log(project):
    project.write("native.c", module("first_mistake", prelude="\n\n") + "int later(void) { return second_mistake; }\n")
    built = project.build()
    refusal = built.refusal()
    assert f"{abi(PYTHON)}-x86_64-release failed in step 'build'" in refusal
    assert "native.c:5:" in refusal
    assert "first_mistake" in refusal
    assert "second_mistake" not in refusal
    assert built.job["log"] in refusal
    assert "second_mistake" in built.log
    assert (project.out / ".reports/junit.xml").exists()


def test_one_failure_does_not_lose_the_other_wheels(project):
    project.write("native.c", module(prelude=f"#if PY_MINOR_VERSION == {PYTHON[2:]}\n#error not this one\n#endif"))
    built = project.build("--python", f"{PYTHON},{OTHER_PYTHON}")
    assert built.status == 1
    assert [wheel.name.split("-")[2] for wheel in built.wheels] == [abi(OTHER_PYTHON)]
    outcomes = {job["python"]: job["outcome"] for job in built.run["jobs"]}
    assert outcomes == {PYTHON: "failed", OTHER_PYTHON: "passed"}


def test_an_optional_module_that_is_lost_fails_unless_it_is_named(project):
    project.write("extra.c", module("mistake", name="_extra"))
    project.setup(more_modules="Extension('sample._extra', ['extra.c'], optional=True)")
    refusal = project.build().refusal()
    assert "_extra failed to build" in refusal
    assert "extra.c:3:" in refusal
    project.settings(optional_modules=["sample._extra"])
    assert project.build().evaluate() == 7


def test_a_fallback_to_pure_python_fails(project):
    project.write("part.c", "int part(void) { return mistake; }")
    before = """
        import subprocess
        subprocess.run(["cc", "-c", "part.c"])
        setup(packages=["sample"])
        raise SystemExit
    """
    project.setup(before=before.replace("raise SystemExit", "setup = lambda **_: None"))
    refusal = project.build().refusal()
    assert "fell back to a pure-Python wheel" in refusal
    assert "part.c:1:" in refusal


def test_a_pure_python_project_is_told_so(project):
    project.write("setup.py", "import setuptools\nsetuptools.setup(packages=['sample'])\n")
    assert "is pure Python" in project.build().refusal()


def test_a_download_is_explained(project):
    project.setup(before="import urllib.request\nurllib.request.urlopen('http://localhost:9/data.zip')")
    assert "builds run offline" in project.build().refusal()


def test_a_library_of_the_host_is_not_seen(project, tmp_path):
    (tmp_path / "outside.h").write_text("")
    project.write("native.c", module(prelude=f'#include "{tmp_path}/outside.h"'))
    refusal = project.build().refusal()
    assert "outside.h: No such file" in refusal
    assert "system-packages" in refusal


@pytest.mark.parametrize(
    ("tool", "settings", "expected"),
    [
        ("truewheel", {"test_requirs": []}, ["pyproject.toml", "'test-requirs'", "did you mean 'test-requires'"]),
        ("cibuildwheel", {"before_all": "yum install -y libffi-devel"}, ["before-all", "system-packages"]),
        ("truewheel", {"system_packages": ["libyaml-devel"]}, ["conda-forge cannot satisfy", "libyaml-devel"]),
    ],
)
def test_bad_settings_end_with_status_2_and_reports(project, tool, settings, expected):
    project.settings(tool, **settings)
    built = project.build()
    for words in expected:
        assert words in built.refusal(2)
    assert built.run["exit-status"] == 2


def test_a_dry_run_prints_commands_and_touches_nothing(project, tmp_path):
    project.settings(before_build="make generated", test_command="pytest {project}")
    planned = project.build("--dry-run", "--config", "avx2", env={"TRUEWHEEL_CACHE": tmp_path / "store"})
    for words in (f"{abi(PYTHON)}-x86_64-avx2", "make generated", "-march=x86-64-v3", "pytest /project", "auditwheel"):
        assert words in planned.output
    assert list(map(Path, tmp_path.iterdir())) == [project.folder]
