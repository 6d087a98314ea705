"""From all that a step printed to the lines that matter."""

from pathlib import Path

import pytest

from truewheel.errors import JobError, MachineError
from truewheel.guest.protocol import Compile
from truewheel.reports.diagnosis import diagnose
from truewheel.source.snapshot import NOT_CHECKED_OUT, Snapshot

NOISE = "copying a.py -> build/lib/a.py\n" * 200
GCC_FAILED = NOISE + "error: command '/usr/bin/gcc' failed with exit code 1\n"
TWO_ERRORS = """\
src/core.c:2:5: warning: unused variable 'x'
In file included from src/core.c:1:
src/core.h: In function 'f':
src/core.h:7:12: \x1b[01;31merror: \x1b[m\x1b[K'y' undeclared
    7 |     return y;
      |            ^
src/core.c:9:1: error: expected ';'
"""


def failed(messages, start=0.0, end=1.0, probe=False):
    return Compile(
        ["a.c"], "a.o", start, end, 1.0, 1, failed=True, cached=False, probe=probe, messages=messages, modules=[]
    )


@pytest.fixture
def explain(plan):
    def explain(step, output, compiles=(), pyproject="", error=None, left_out=None):
        snapshot = Snapshot(Path(), {}, left_out or {"generated": "ignored by git"})
        return diagnose(error or JobError("it failed"), step, output, compiles, plan(pyproject), snapshot)

    return explain


def test_the_first_compiler_error_is_shown_with_its_place_and_without_colour(explain):
    failure = explain("build", GCC_FAILED, [failed(TWO_ERRORS)])
    assert failure.excerpt.splitlines() == [
        "In file included from src/core.c:1:",
        "src/core.h: In function 'f':",
        "src/core.h:7:12: error: 'y' undeclared",
        "    7 |     return y;",
        "      |            ^",
    ]
    assert (failure.step, failure.message, failure.hint, failure.exit_status) == ("build", "it failed", "", 1)


def test_probes_survived_failures_and_parallel_echoes_are_passed_over(explain):
    compiles = [
        failed("survived.c:1:1: error: early", 0, 1),
        failed("second.c:1:1: error: echo", 2, 5),
        failed("first.c:1:1: error: cause", 3, 4),
        failed("probe.c:1:1: error: meant", 6, 7, probe=True),
    ]
    assert explain("build", GCC_FAILED, compiles).excerpt == "first.c:1:1: error: cause"


def test_a_later_cause_is_shown_beside_a_compiler_error(explain):
    excerpt = explain("build", NOISE + "ValueError: bad version\n", [failed("a.c:1:1: error: x")]).excerpt
    assert excerpt.splitlines() == ["a.c:1:1: error: x", "...", "ValueError: bad version"]


@pytest.mark.parametrize(
    "cause",
    [
        "CMake Error at CMakeLists.txt:3 (add_library):\n  Cannot find source file",
        "../meson.build:4:0: ERROR: Unknown function",
        "Error compiling Cython file:\na.pyx:3:1: undeclared name",
    ],
)
def test_a_build_systems_own_error_is_found_far_from_the_end(explain, cause):
    output = f"{NOISE}{cause}\n\nTraceback (most recent call last):\n{NOISE}"
    assert explain("build", output).excerpt == cause


def test_a_traceback_is_cut_to_the_projects_frames(explain):
    output = (
        f'{NOISE}Traceback (most recent call last):\n  File "/opt/truewheel/venv/build_meta.py", line 3, in run\n'
        '    exec(code)\n  File "/project/setup.py", line 8, in <module>\n    1 / 0\nZeroDivisionError: by zero\n'
    )
    excerpt = explain("build", output).excerpt
    assert excerpt == '  File "/project/setup.py", line 8, in <module>\nZeroDivisionError: by zero'


def test_an_excerpt_is_short_whatever_was_printed(explain):
    lines = explain("build", GCC_FAILED, [failed("a.c:1:1: error: " + ("x" * 9000 + "\n ") * 90)]).excerpt.splitlines()
    assert 0 < len(lines) <= 20
    assert max(map(len, lines)) <= 400


def test_failed_tests_are_named_with_the_first_reason(explain):
    names = [f"FAILED tests/test_a.py::test_{n} - assert" for n in range(12)]
    output = NOISE + ">       assert f() == 2\nE       assert 1 == 2\n\nE   other\n" + "\n".join(names)
    assert explain("test", output).excerpt.splitlines() == [
        ">       assert f() == 2",
        "E       assert 1 == 2",
        *names[:10],
        "... and 2 more",
    ]


def test_a_failed_unittest_is_named(explain):
    output = "FAIL: test_sum (tests.T.test_sum)\nTraceback (most recent call last):\n  ...\nAssertionError: 1 != 2\n"
    assert explain("test", output + NOISE).excerpt == "AssertionError: 1 != 2\nFAIL: test_sum (tests.T.test_sum)"


@pytest.mark.parametrize(
    ("step", "output", "hint"),
    [
        ("build", "urllib.error.URLError: <urlopen error [Errno -3]>", "no network"),
        ("test", "requests.ConnectionError: no route", "tests run with no network"),
        ("test", "ConnectionError: HTTPSConnectionPool(host='a.example', port=443)", 'hosts = ["a.example"]'),
        ("before-build", "ERROR: No matching distribution found for cython", "--refresh"),
        ("build", "sh: cython: command not found", "no cython; name its package in 'build-requires' or 'build-tools'"),
        ("test", "sh: pytest: command not found", "no pytest; name its package in 'test-requires'"),
        ("build", "a.c:1:10: fatal error: rare.h: No such file or directory", "'system-packages'"),
        ("build", "ld: cannot find -lrare: No such file or directory", "'system-packages'"),
        ("build", "a.c:1:10: fatal error: generated/t.h: No such file or directory", "(ignored by git); 'include-ign"),
        ("repair", "auditwheel: error: cannot repair: too-recent versioned symbols", "manylinux_2_28"),
        ("build", "mkdir: /opt/x: Read-only file system", "/usr/local"),
        ("test", "ERROR: file or directory not found: tests", "'test-sources'"),
    ],
)
def test_a_hint_names_the_setting_that_helps(explain, step, output, hint):
    failure = explain(step, f"{NOISE}{output}\n")
    assert output in failure.excerpt
    assert hint in failure.hint


def test_an_error_that_explains_itself_is_left_alone(explain):
    failure = explain("build", GCC_FAILED, [failed(TWO_ERRORS)], error=MachineError("disk full", hint="make room"))
    assert (failure.excerpt, failure.hint, failure.exit_status) == ("", "make room", 3)


@pytest.mark.parametrize(
    ("header", "named"), [("zstd/zstd.h", "third/zstd is"), ("other.h", "docs/theme, third/zstd is")]
)
def test_a_missing_submodule_is_named_as_the_cause(explain, header, named):
    left_out = dict.fromkeys(["docs/theme", "third/zstd"], NOT_CHECKED_OUT)
    failure = explain("build", f"a.c:1:1: fatal error: {header}: No such file or directory", left_out=left_out)
    assert failure.hint.startswith(f"the submodule {named} not checked out")


def test_a_refused_download_hides_no_other_hint(explain):
    (error := JobError("it failed")).guess = "list the host"
    assert explain("build", "urllib.error.HTTPError: 502: Not downloaded by truewheel", error=error).hint == error.guess
    hint = explain("build", "ld: cannot find -lpython3.12", error=error).hint
    assert hint.startswith("a module must not link libpython")
    assert hint.endswith(error.guess)
