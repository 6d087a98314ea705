"""What gets into a job's copy of the source, and that its place and age do not matter."""

import os
import tarfile

import pytest

from support.command import truewheel
from support.project import Project, module


def test_an_awkward_folder_with_broken_links_and_windows_files(tmp_path, sandbox):
    project = Project(tmp_path / 'l\'été [v2], $HOME: "final"', tmp_path / "mes roues, n°1")
    project.write("check.py", "import sample\nassert sample.answer() == 7\n")
    pyproject = project.folder / "pyproject.toml"
    table = '[tool.cibuildwheel]\ntest-command = """\ntrue\npython {project}/check.py\n"""\n'
    pyproject.write_text(pyproject.read_text() + table, encoding="utf-8-sig", newline="\r\n")
    (project.folder / "nowhere").symlink_to("gone")
    (project.folder / "circle").symlink_to("circle")
    built = project.build(sandbox=sandbox)
    assert built.evaluate() == 7
    assert built.job["checks"][0]["tests"]


@pytest.mark.slow
def test_a_build_can_unpack_an_archive_of_someone_elses_files(project, sandbox):
    with tarfile.open(project.folder / "vendor.tar", "w") as archive:
        script = project.write("../configure", "#!/bin/sh\n")
        archive.add(
            script, "vendor/configure", filter=lambda member: member.replace(uid=4321, gid=4321, mode=0o755, deep=False)
        )
    project.settings(before_all="tar xf vendor.tar && vendor/configure && mv vendor first && chmod 555 first")
    project.setup(
        before="import os, tarfile\ntarfile.open('vendor.tar').extractall()\nassert not os.system('vendor/configure')"
    )
    assert project.build(sandbox=sandbox).evaluate() == 7


def test_old_output_stays_out_while_a_build_folder_of_sources_and_a_vendors_library_get_in(project):
    project.write("vendor/libnative.so", "named like the binding")
    project.settings(before_build="test -f vendor/libnative.so")
    project.write("build/number.h", "#define NUMBER 11\n")
    project.write("native.c", module("NUMBER", prelude='#include "build/number.h"'))
    for minor in range(10, 16):
        stale = project.write(f"build/lib.linux-x86_64-cpython-3{minor}/sample/deleted.py", "")
        os.utime(stale, (4e9, 4e9))
    built = project.build()
    assert built.evaluate() == 11
    assert "sample/deleted.py" not in built.members
    assert "left out build/lib.linux-x86_64-cpython-312: build output" in built.log


@pytest.mark.slow
def test_an_ignored_file_that_the_build_needs_is_named_with_its_setting(project):
    project.write(".gitignore", "local.h\n")
    project.write("local.h", "")
    project.write("native.c", module(prelude='#include "local.h"'))
    project.commit()
    assert "include-ignored" in project.build().refusal()
    project.settings(include_ignored=["local.h"])
    assert project.build().evaluate() == 7


@pytest.mark.usefixtures("both_sandboxes")
def test_the_bytes_depend_on_no_sandbox_folder_clock_umask_or_cache(project, tmp_path):
    project.pyproject["project"]["name"] = f"sample-{os.urandom(4).hex()}"
    project.settings(debug_info=True, strip=False)
    project.write("native.c", module(text='__DATE__ " " __TIME__ " " __TIMESTAMP__ " " __FILE__'))
    project.commit()
    cold = project.build(sandbox="docker", cache=True)
    expected = cold.wheel.read_bytes()
    assert cold.evaluate() == "Jan  1 2020 00:00:00 Wed Jan  1 00:00:00 2020 native.c"

    project.git("clone", "-q", project.folder, elsewhere := tmp_path / "deep/down/copy")
    (elsewhere / "sample/__init__.py").chmod(0o600)
    assert project.build(sandbox="bwrap", source=elsewhere, env={"TZ": "Asia/Tokyo"}).wheel.read_bytes() == expected
    (elsewhere / "NOTES").write_text("Not in the wheel.")
    warm = project.build(sandbox="bwrap", source=elsewhere, cache=True)
    assert [call["cached"] for call in warm.job["compiles"]] == [True]
    assert warm.wheel.read_bytes() == expected


def test_after_an_edit_only_that_file_is_compiled(project):
    project.pyproject["project"]["name"] = f"sample-{os.urandom(4).hex()}"
    project.save()
    project.write("native.c", module("part()", prelude="int part(void);"))
    project.write("part.c", "int part(void) { return 1; }")
    project.setup(sources=["native.c", "part.c"])
    assert project.build(cache=True).evaluate() == 1
    project.write("part.c", "int part(void) { return 2; }")
    built = project.build(cache=True)
    assert built.evaluate() == 2
    assert {call["sources"][0]: call["cached"] for call in built.job["compiles"]} == {"native.c": True, "part.c": False}


@pytest.mark.slow
def test_make_remakes_what_an_edit_feeds_and_the_old_wheel_is_cleared_away(project):
    project.commit_generated_header()
    project.write("value.txt", "2\n")
    wheel = (built := project.build()).wheel
    assert built.evaluate() == 2
    project.commit()
    assert project.build().evaluate() == 2

    project.write("value.txt", "no number\n")
    assert truewheel(*project.arguments()).status == 1
    assert list(project.out.rglob("*.whl")) == [project.out / ".reports/superseded" / wheel.name]
