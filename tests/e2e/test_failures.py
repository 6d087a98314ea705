"""What a person is told when there is no wheel."""

import pytest

from support.command import PYTHON, abi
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


@pytest.mark.slow
def test_an_optional_module_that_is_lost_fails_unless_it_is_named(project):
    project.write("extra.c", module("mistake", name="_extra"))
    project.setup(more_modules="Extension('sample._extra', ['extra.c'], optional=True)")
    refusal = project.build().refusal()
    assert "_extra failed to build" in refusal
    assert "extra.c:3:" in refusal
    project.settings(optional_modules=["sample._extra"])
    assert project.build().evaluate() == 7


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_download_is_explained(project):
    project.setup(before="import urllib.request\nurllib.request.urlopen('http://localhost:9/data.zip')")
    refusal = project.build().refusal()
    assert all(it in refusal for it in ("no network", "http://localhost:9/data.zip", 'hosts = ["localhost:9"]'))


@pytest.mark.slow
def test_a_library_of_the_host_is_not_seen(project, tmp_path):
    (tmp_path / "outside.h").write_text("")
    project.write("native.c", module(prelude=f'#include "{tmp_path}/outside.h"'))
    refusal = project.build().refusal()
    assert "outside.h: No such file" in refusal
    assert "system-packages" in refusal


@pytest.mark.slow
def test_a_package_that_conda_forge_lacks_ends_with_status_2_and_reports(project):
    project.settings(system_packages=["libyaml-devel"])
    built = project.build()
    for words in ("conda-forge cannot satisfy", "libyaml-devel"):
        assert words in built.refusal(2)
    assert built.run["exit-status"] == 2
