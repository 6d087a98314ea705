"""What a build tells of its tests: the stacks of crashes and timeouts, artifacts, and coverage."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.marks import slow_rows
from support.project import module

_FAULTS = """
#include <stdlib.h>
volatile long *nowhere;
static inline long inner(void) { return *nowhere; }
__attribute__((noinline)) long outer(void) { return inner() + 1; }
__attribute__((noinline)) long deep(long n) { volatile char room[99]; room[0] = n; return deep(n + 1) + room[0]; }
"""
_TESTS = """
import subprocess, sys, sample

def test_on_purpose():
    assert subprocess.run([sys.executable, "-c", "import os; os.abort()"]).returncode < 0

def test_answer():
    sample.answer()
"""


@pytest.mark.parametrize(
    ("call", "flags", "frames"),
    [
        ("outer()", "", "SIGSEGV:\n  inner at native.c:5\n  outer at native.c:6\n  answer at native.c:9"),
        *slow_rows(
            ("(abort(), 1)", "-n 1", "  answer at native.c:9"),
            ("deep(0)", "-p no:faulthandler", "SIGSEGV:\n  deep at native.c:7 ("),
        ),
    ],
)
def test_a_crash_shows_its_test_and_its_native_stack_everywhere(project, call, flags, frames):
    project.write("native.c", module(call, prelude=_FAULTS))
    project.write("tests/test_it.py", _TESTS)
    requires = ["pytest", "pytest-xdist"] if "-n" in flags else ["pytest"]
    project.settings(test_requires=requires, test_command=f"pytest {flags} {{project}}/tests")
    built = project.build()
    assert frames.replace("\n", "\n    ") in built.refusal()
    assert "test_it.py::test_answer - " in built.refusal()
    cases = ElementTree.parse(built.out / ".reports/junit.xml").iter("testcase")
    failures = {case.get("name"): case.findtext("failure") for case in cases}
    assert (failures["test_on_purpose"], frames in failures["test_answer"]) == (None, True)
    assert frames in (built.out / ".reports/report.html").read_text()


@pytest.mark.parametrize(
    ("stuck", "expected"),
    [
        ("test", ['test_it.py", line 8 in test_answer', "answer at native.c:3"]),
        *slow_rows(("build", ["line 3 in stuck"])),
    ],
)
def test_a_timeout_shows_where_each_python_was(project, stuck, expected):
    project.write("native.c", module("({ while (pause()) {} 1; })"))
    project.write("tests/test_it.py", _TESTS)
    project.settings(test_requires=["pytest"], test_command="pytest {project}/tests")
    project.setup(before="import time\ndef stuck(): time.sleep(1000)\nstuck()" if stuck == "build" else "")
    said = project.build("--timeout", 12 if stuck == "test" else 4).refusal()
    assert "stopped after its timeout" in said
    assert [it for it in expected if it not in said] == [], said


@pytest.mark.slow
def test_artifacts_fit_the_checkout_and_come_back_with_a_stored_result(project):
    project.write("sample/more.py", "def used():\n    return 1\n\ndef unused():\n    return 2\n")
    project.write("check.py", "import sample.more; sample.more.used()")
    project.write("out/old.txt", "from an earlier run")
    command = "coverage run --source sample {project}/check.py && coverage xml && echo $API_TOKEN > token.xml"
    project.settings(test_requires=["coverage"], test_command=command, environment_pass=["API_TOKEN"])
    project.settings(before_build="echo /project/native.c > out/hook.txt", artifacts=[".coverage", "*.xml", "out"])
    for _ in range(2):
        built = project.build(cache=True, env={"API_TOKEN": "Zq81xWv40PmT7k"})
        folder = built.out / ".reports/artifacts" / built.job["name"]
        names = sorted(str(it.relative_to(folder)) for it in folder.rglob("*") if it.is_file())
        assert names == [".coverage", ".truewheel-artifacts", "coverage.xml", "out/hook.txt"], built.output
    assert built.job["cached"]
    assert (folder / "out/hook.txt").read_text() == f"{project.folder}/native.c\n"
    assert f"{project.folder}/sample" in (folder / "coverage.xml").read_text()
    report = [sys.executable, "-m", "coverage", "report", "--show-missing", f"--data-file={folder}/.coverage"]
    assert "sample/more.py 4 1 75% 5" in " ".join(
        subprocess.check_output(report, cwd=project.folder, text=True).split()
    )


@pytest.mark.parametrize(
    "config",
    ["coverage", *(pytest.param(it, marks=pytest.mark.slow) for it in ("clang,coverage", "cross-compile,coverage"))],
)
def test_one_report_has_the_lines_of_c_cxx_and_python_that_the_tests_reached(project, config):
    project.write("native.c", module("half(14)", prelude="long half(long);"))
    project.write("part.cpp", 'extern "C" long half(long n) {\n  if (n < 0)\n    return 0;\n  return n / 2;\n}\n')
    project.write("sample/__init__.py", "from ._native import answer\n\ndef unused():\n    return '<b>'\n")
    project.setup(sources=["native.c", "part.cpp"])
    project.settings(test_command="python -c 'import sample; sample.answer()'")
    built = project.build("--config", config)
    assert "+" in built.wheel.name
    records = (built.out / ".reports/coverage.lcov").read_text().split("SF:")[1:]
    lines = {it.split()[0]: [word[3:] for word in it.split() if word.startswith("DA:")] for it in records}
    assert lines.keys() == {"native.c", "part.cpp", "sample/__init__.py"}
    assert lines["sample/__init__.py"] == ["1,1", "3,1", "4,0"]
    assert lines["part.cpp"][:4] == ["1,1", "2,1", "3,0", "4,1"]
    assert "Python 3 2 66.6%" in " ".join(built.output.split())
    assert """<span class="missed">    return '&lt;b&gt;'\n""" in (built.out / ".reports/coverage.html").read_text()
