"""A stored result needs no sandbox, and the compiler cache misses no change."""

import json
import os
import random
import re

import pytest

from support.command import OTHER_PYTHON, PYTHON
from support.project import module

# Only an object of some size is taken from a call with other macros or folders of headers.
_BULK = "__attribute__((used)) static const char bulk[5000] = {1};\n"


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
    project.write("part.c", _BULK)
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
def test_a_changed_prefix_map_does_not_mislead_the_cache(project):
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


_PART = """
#include <value.h>
#include "near.h"
#if __has_include("optional.h")
#include "optional.h"
#endif
long part_{number}(void) {{ return VALUE * {factor} + NEAR + OPTIONAL + FLAG; }}
"""


@pytest.mark.slow
def test_after_a_series_of_edits_deletions_and_new_headers_the_wheel_is_that_of_a_clean_build(project):
    chance = random.Random(1)

    def number():
        return chance.randrange(100, 1000)

    def configure():
        macros = [("FLAG", chance.choice("12")), ("UNUSED", str(number()))]
        sources = "['native.c', *sorted(glob.glob('parts/*.c'))]"
        extension = f"Extension('sample._native', {sources}, ['first', 'second', 'third'], {macros})"
        project.write(
            "setup.py", f"import glob\nfrom setuptools import *\nsetup(packages=['sample'], ext_modules=[{extension}])"
        )

    def toggle(name, text):
        if (project.folder / name).exists():
            (project.folder / name).unlink()
        else:
            project.write(name, text)

    def keeping_size_and_time():
        before = (path := project.folder / "third/value.h").stat()
        path.write_text(f"#define VALUE {number()}")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def part(index):
        return _BULK + _PART.format(number=index, factor=number())

    project.write("third/value.h", "#define VALUE 100")
    project.write("third/near.h", "#define NEAR 1\n#define OPTIONAL 0\n")
    project.write("parts/0.c", part(0))
    project.write("parts/1.c", part(1))
    configure()
    changes = [
        lambda: project.write("parts/0.c", part(0)),
        lambda: toggle("parts/2.c", part(2)),
        lambda: toggle("first/value.h", f"#define VALUE {number()}"),
        lambda: toggle("parts/near.h", f"#define NEAR {number()}\n#define OPTIONAL 0\n"),
        lambda: toggle("second/optional.h", f"#undef OPTIONAL\n#define OPTIONAL {number()}\n"),
        lambda: toggle("sample/more.py", f"more = {number()}"),
        keeping_size_and_time,
        configure,
    ]
    # Each comes twice, so that what was added is deleted again.
    series, hits = chance.sample(changes * 2, 2 * len(changes)), 0
    for pair in [(), *zip(series[::2], series[1::2], strict=True)]:
        for change in pair:
            change()
        warm = project.build("--no-test", cache=True)
        hits += sum(call["cached"] for call in warm.job["compiles"])
        assert warm.wheel.read_bytes() == project.build("--no-test").wheel.read_bytes()
    assert hits >= len(changes)


@pytest.mark.slow
def test_cythons_output_is_cached_until_a_file_that_it_looked_for_changes(project):
    project.pyproject["build-system"]["requires"].append("cython")
    project.write(
        "sample/_native.pyx", 'include "value.pxi"\nfrom twice cimport twice\ndef answer(): return twice(VALUE)'
    )
    project.write("sample/other.pyx", "def total(double[:] values): return sum(values)")
    project.write("far/value.pxi", "VALUE = 1")
    project.write("far/twice.pxd", "cdef inline int twice(int n): return 2 * n")
    modules = "cythonize(['sample/other.pyx', 'sample/_native.pyx'], include_path=['near', 'far'])"
    call = f"setuptools.setup(packages=['sample'], ext_modules={modules})"
    project.write("setup.py", f"import setuptools\nfrom Cython.Build import cythonize\n{call}")
    project.settings(optimization="0", waive=["unoptimized"])

    def translated():
        built = project.build(cache=True)
        return built, [
            it["sources"] for it in built.job["generators"] if it["program"] == "cython" and not it["cached"]
        ]

    assert len(translated()[1]) == 2
    project.write("NOTES", "")
    assert translated()[1] == []
    project.write("near/twice.pxd", "cdef inline int twice(int n): return 20 * n")
    built, sources = translated()
    assert (built.evaluate(), sources) == (20, [["sample/_native.pyx"]])
    assert built.wheel.read_bytes() == project.build().wheel.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["setuptools.command.build_ext", "Cython.Distutils.old_build_ext"])
def test_what_cython_made_of_an_older_source_is_made_again(project, command):
    project.pyproject["build-system"]["requires"].append("cython")
    project.settings(optimization="0", waive=["unoptimized"], artifacts=["sample/_native.c"])
    before = f"from {command} import {command.rpartition('.')[2]} as command"
    project.setup(sources=["sample/_native.pyx"], before=before, more="cmdclass={'build_ext': command}")
    project.write("sample/_native.pyx", "def answer(): return 1")
    assert project.build().status == 0
    next(project.out.rglob("_native.c")).rename(project.folder / "sample/_native.c")
    project.write("sample/_native.pyx", "def answer(): return 2")
    assert project.build().evaluate() == 2


@pytest.mark.slow
def test_a_macro_that_a_file_does_not_use_costs_it_no_compile_and_its_list_of_headers_is_its_own(project):
    project.write("native.c", module("USED", prelude='#include "one.h"'))
    project.write("one.h", _BULK)
    for used, unused, is_cached in ((1, 1, False), (1, 2, True), (2, 2, False)):
        flags = [f"-DUSED={used}", f"-DUNUSED={unused}", "-MD", "-MF", f"sample/made{unused}.py"]
        project.setup(
            f"extra_compile_args={flags}", before="import setuptools.command.build as b; b.build.sub_commands.reverse()"
        )
        built = project.build(cache=True)
        assert (built.evaluate(), built.job["compiles"][0]["cached"]) == (used, is_cached)
        assert re.match(rb"build/\S+/native\.o: native\.c (?s:.*) one\.h", built.members[f"sample/made{unused}.py"])
