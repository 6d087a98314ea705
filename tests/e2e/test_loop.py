"""`truewheel test`: its arguments, `--watch`, and the debuggers."""

import shlex

import pytest

from support.console import Console
from support.marks import quick_in_docker, slow_rows
from support.project import module

_TESTS = """
import sample

def test_answer():
    expected = 7
    assert sample.answer() == expected, "a message that is far too long for the eighty columns of pytest's summary"

def test_other():
    pass
"""


@pytest.fixture
def project(project):
    project.write("tests/test_it.py", _TESTS)
    project.settings(test_requires=["pytest"], test_command="pytest -v {project}/tests")
    return project


def test_the_command_that_a_failed_build_prints_runs_that_test_against_the_fix(project):
    project.write("native.c", module("8"))
    said = project.truewheel("build", "--sandbox", project.sandbox, cwd=project.folder).refusal()
    assert (
        "test_answer - AssertionError: a message that is far too long for the eighty columns of pytest's summary"
        in said
    )
    words = shlex.split(said.partition("  test: truewheel ")[2].partition("\n")[0])
    assert words[-2:] == ["--", "tests/test_it.py::test_answer"]
    project.write("native.c", module())
    tried = project.truewheel(*words, cwd=project.folder)
    assert tried.status == 0, tried.output
    assert ("test_answer PASSED" in tried.output, "test_other" in tried.output) == (True, False)
    assert not list(project.folder.rglob("*.whl"))


@quick_in_docker
def test_each_save_is_built_and_tested_under_watch(project, sandbox):
    with Console("test", "--watch", "--sandbox", sandbox, "--", "-k", "answer", cwd=project.folder) as console:
        assert "test_answer PASSED" in console.expect("Waiting for a change")
        for name, text, expected in [
            ("native.c", module("VALUE", prelude='#include "new/value.h"'), "value.h: No such file"),
            ("new/value.h", "#define VALUE 9", "assert 9 == 7"),
            ("tests/test_it.py", _TESTS.replace("7", "9"), "test_answer PASSED"),
            ("pyproject.toml", "[broken", "pyproject.toml is not valid TOML"),
        ]:
            project.write(name, text)
            console.expect(expected)
            console.expect("Waiting for a change")
        project.save()
        assert "test_answer PASSED" in console.expect("Waiting for a change")
        console.type("\x03")
        assert console.process.wait(30) == 130


@pytest.mark.slow
def test_a_save_before_the_backend_has_said_what_it_requires_loses_no_requirement(project):
    project.setup(before="import sys, time; time.sleep(2 * ('egg_info' in sys.argv))", more="setup_requires=['six']")
    project.write("setup.py", (project.folder / "setup.py").read_text() + "import six\n")
    # Nor does the run wait for a program that the tests leave behind.
    project.write("tests/conftest.py", "import os\nos.system('trap \"\" HUP; while echo .; do sleep 0.02; done &')")
    with Console("test", "--watch", "--sandbox", project.sandbox, "--", "-s", cwd=project.folder) as console:
        console.expect("building")
        project.write("sample/more.py", "")
        assert "2 passed" in console.expect("Waiting for a change")


@pytest.mark.slow
def test_a_save_ends_the_run_before_it(project):
    project.write("tests/test_it.py", "import time\ndef test_long(): time.sleep(1000)")
    with Console("test", "--watch", "--sandbox", project.sandbox, cwd=project.folder) as console:
        console.expect("test_long")
        project.write("tests/test_it.py", _TESTS)
        assert "2 passed" in console.expect("Waiting for a change")


def test_pdb_has_the_terminal(project, sandbox):
    project.write("native.c", module("8"))
    with Console("test", "--sandbox", sandbox, "--", "--pdb", cwd=project.folder) as console:
        console.expect("(Pdb) ")
        console.type("p expected * 6\r")
        assert "\n42\n" in console.expect("(Pdb) ")
        console.type("continue\r")
        assert "1 passed, 1 failed" in console.expect("Failed in")
        assert console.process.wait(30) == 1


@pytest.mark.parametrize(("config", "register"), slow_rows(("debug", "rip"), ("cross-compile,debug", "x30")))
def test_gdb_stops_at_a_breakpoint_with_variables_and_sources(project, config, register):
    prelude = "static long twice(long half) {\n  return half * 2 - 1; /* in the source */\n}"
    project.write("native.c", module("twice(4)", prelude=prelude))
    with Console("test", "--debugger", "--config", config, "--sandbox", project.sandbox, cwd=project.folder) as console:
        for line, expected in [
            ("break twice", "twice"),
            ("run", "return half * 2 - 1; /* in the source */"),
            ("print half", "$1 = 4"),
            (f"info registers {register}", "0x"),
            ("continue", "2 passed"),
        ]:
            console.expect("(gdb) ")
            console.type(f"{line}\r")
            console.expect(expected)
        console.expect("(gdb) ")
        console.type("quit\r")
        console.expect("Passed in")


@pytest.mark.slow
def test_gdb_without_a_person_shows_where_the_tests_crash(project):
    project.write("native.c", module("*nowhere", prelude="volatile long *nowhere;"))
    said = project.test("--debugger")
    assert said.status == 1
    assert "SIGSEGV" in said.output
    assert "return PyLong_FromLong(*nowhere)" in said.output


@pytest.mark.parametrize("config", ["cross-compile", "musllinux", "windows"])
@pytest.mark.slow
def test_every_platform_takes_arguments_and_names_the_line_of_a_crash(project, config):
    project.write("native.c", module("*nowhere", prelude="volatile long *nowhere;"))
    chosen = project.test("--config", config, "--python", "3.13", "--", "tests/test_it.py::test_other")
    assert "1 passed on" in chosen.output, chosen.output
    said = project.test("--config", config, "--python", "3.13").refusal()
    assert "answer at native.c:3" in said
    assert "-- tests/test_it.py::test_answer" in said
