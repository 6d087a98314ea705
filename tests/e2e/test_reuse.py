"""A stored result needs no sandbox, and the compiler cache misses no change."""

import json
import os

import pytest

from support.command import OTHER_PYTHON, PYTHON
from support.project import module


@pytest.fixture
def project(project):
    """No store has seen it."""
    project.pyproject["project"]["name"] = f"sample-{os.urandom(4).hex()}"
    project.settings(test_command="python -c 'import sample'")
    return project


def test_an_unchanged_job_needs_no_sandbox(project, tmp_path):
    project.commit()
    first = project.build(cache=True)
    expected, checks = first.wheel.read_bytes(), first.job["checks"]
    project.git("clone", "-q", project.folder, elsewhere := tmp_path / "elsewhere")
    project.git("-C", elsewhere, "remote", "remove", "origin")
    project.git("-C", elsewhere, "remote", "add", "origin", project.folder)
    again = project.build(cache=True, source=elsewhere, sandbox="docker", env={"DOCKER_HOST": f"unix://{tmp_path}/no"})
    assert again.wheel.read_bytes() == expected
    assert (again.job["cached"], again.job["checks"], again.run["sandbox"]) == (True, checks, None)
    assert "nothing changed" in again.output
    assert "running build_ext" in again.log


@pytest.mark.slow
def test_files_without_python_h_are_compiled_once_for_all_pythons(project):
    project.write("part.c", "int part;")
    project.setup(sources=["native.c", "part.c"])
    built = project.build("--python", f"{PYTHON},{OTHER_PYTHON}", "--jobs", 1, cache=True)
    cached = [{call["sources"][0] for call in job["compiles"] if call["cached"]} for job in built.run["jobs"]]
    assert cached == [set(), {"part.c"}]


@pytest.mark.slow
@pytest.mark.parametrize("inline", [True, False])
def test_a_file_that_the_assembler_includes_is_not_missed(project, inline):
    assembly = '.pushsection .data; .globl value; .hidden value; value: .INCLUDE\t"value.inc"; .popsection'
    prelude = "extern int value;" + f"__asm__({json.dumps(assembly)});" * inline
    project.write("native.c", module("value", prelude=prelude))
    if not inline:
        project.write("value.S", f'{assembly}\n.section .note.GNU-stack,"",@progbits\n')
        project.setup("extra_objects=['value.o']", before="import os; os.system('cc -c value.S')")
    for value in (1, 2):
        project.write("value.inc", f".long {value}\n")
        assert project.build(cache=True).evaluate() == value


@pytest.mark.slow
def test_neither_a_projects_ccache_conf_nor_a_changed_prefix_map_misleads_the_cache(project):
    project.write("ccache.conf", "remote_storage = file:/tmp/elsewhere")
    project.write("sub/name.h", "static const char *name(void) { return __builtin_FILE(); }")
    project.write("native.c", module(text="name()", prelude='#include "/project/sub/name.h"'))
    for folder in ("/one", "/two"):
        project.settings(cflags=[f"-ffile-prefix-map=/project/sub={folder}"])
        assert project.build(cache=True).evaluate() == f"{folder}/name.h"


@pytest.mark.slow
def test_an_edit_of_spaces_gives_the_same_bytes_warm_and_cold(project):
    project.setup("extra_compile_args=['-g']")
    project.write("native.c", module("one() + 6", prelude='#include "one.h"'))
    project.write("one.h", "static int one(void) { return getpid() > 0; }")
    project.build(cache=True)
    project.write("one.h", "static int one(void)   {   return   getpid() > 0; }")
    assert project.build(cache=True).wheel.read_bytes() == project.build().wheel.read_bytes()


@pytest.mark.slow
def test_a_new_header_that_hides_an_old_one_is_not_missed(project):
    project.write("second/value.h", "#define VALUE 1")
    project.write("native.c", module("VALUE", prelude="#include <value.h>"))
    project.setup("include_dirs=['first', 'second']")
    assert project.build(cache=True).evaluate() == 1
    project.write("first/value.h", "#define VALUE 2")
    assert project.build(cache=True).evaluate() == 2
