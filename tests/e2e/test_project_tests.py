"""Running a project's own tests and hooks."""

import subprocess
from xml.etree import ElementTree

import pytest

from support.command import TRUEWHEEL
from support.marks import slow
from support.project import module

_TESTS = """
    import pytest, sample

    def test_it_is_installed():
        assert "site-packages" in sample.__file__

    def test_answer():
        assert sample.answer() == {expected}

    @pytest.mark.skip
    def test_later():
        pass
"""


def _with_tests(project, expected):
    project.write("tests/__init__.py", "")
    project.write("tests/test_sample.py", _TESTS.format(expected=expected))
    project.settings(test_requires=["pytest"], test_command="pytest {project}/tests")


def test_a_flat_source_tree_never_stands_in_for_the_wheel(project):
    _with_tests(project, 7)
    built = project.build()
    assert built.job["checks"][0]["tests"] == {"glibc": "2.17", "passed": 2, "skipped": 1}, built.output
    assert "2 passed, 1 skipped on glibc 2.17" in built.output


def test_a_failing_test_is_named_and_withholds_the_wheel(project):
    _with_tests(project, 8)
    built = project.build()
    assert "test_answer" in built.refusal()
    assert "assert 7 == 8" in built.refusal()
    cases = ElementTree.parse(project.out / ".reports/junit.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in cases] == ["wheel", "test_answer"]


def test_the_cibuildwheel_table_is_honoured(project):
    project.pyproject["project"]["optional-dependencies"] = {"old": ["six"]}
    project.pyproject["dependency-groups"] = {"checks": ["iniconfig"]}
    project.write("data/input.txt", "copied")
    project.write(
        "data/check.py",
        """
        import os, shutil, sys
        import iniconfig, packaging, six
        import sample.made

        assert sample.made.ORDER == "all build overridden", sample.made.ORDER
        assert open("data/input.txt").read() == "copied" and os.listdir() == ["data"]
        assert os.environ["HOST"] == "truewheel" and os.environ["FOR_TESTS"] == "truewheel!"
        assert os.path.exists("/tmp/before-test") and sys.argv[1].endswith(".whl") and os.path.exists(sys.argv[1])
        assert shutil.which("gcc") is None
        """,
    )
    project.settings(
        "cibuildwheel",
        archs=["x86_64", "aarch64"],
        environment={"HOST": "$(uname -n)"},
        before_all="printf all > order",
        before_build="printf ' build' >> order",
        before_test="touch /tmp/before-test",
        test_environment={"FOR_TESTS": "$HOST!"},
        test_extras=["old"],
        test_groups=["checks"],
        test_requires="packaging",
        test_sources=["data"],
        test_command="python data/check.py {wheel}",
        overrides=[
            {
                "select": "*-manylinux_x86_64",
                "inherit": {"before-build": "append"},
                "before-build": "echo \"ORDER = '$(cat order) overridden'\" > {package}/sample/made.py",
            }
        ],
    )
    built = project.build(env={"CIBW_TEST_COMMAND_MACOS": "false"})
    assert built.status == 0, built.output
    assert built.job["checks"][0]["tests"]
    assert "'archs': aarch64 is left out" in built.log


@pytest.mark.slow
def test_tests_move_to_a_newer_glibc_when_their_requirements_need_it(project):
    project.settings(test_requires=["numpy>=2.3"], test_command="python -c 'import numpy, sample'")
    built = project.build()
    assert built.status == 0, built.output
    (check,) = built.job["checks"]
    assert (check["loaded"]["glibc"], check["tests"]["glibc"]) == ("2.17", "2.28")


@pytest.mark.slow
def test_a_failed_test_fails_the_job_whatever_the_commands_status(project):
    _with_tests(project, 8)
    project.settings(test_command="pytest {project}/tests > /dev/null | cat\npython -c 'import sample'")
    assert "FAILED tests/test_sample.py::test_answer - assert 7 == 8" in project.build().refusal()


@pytest.mark.slow
def test_a_crash_names_its_test(project):
    project.write("native.c", module("*(volatile long *)0"))
    _with_tests(project, 7)
    assert "during tests/test_sample.py::test_answer" in project.build().refusal()


@pytest.mark.parametrize("config", ["release", *slow("manylinux_2_28", "cross-compile")])
def test_what_tests_may_expect_of_their_root(project, config):
    project.write(
        "check.py",
        """
        import locale, os, pathlib, signal, sys
        sys.path.insert(0, "/project")
        import sample.token

        assert "import answer" in pathlib.Path("/project/sample/__init__.py").read_text()
        assert "site-packages" in sample.__file__ and sample.token.TOKEN == os.environ["TOKEN"]
        locale.setlocale(locale.LC_ALL, "en_US.UTF-8")
        assert (f"{1000:n}", sorted("bAaB", key=locale.strxfrm)) == ("1,000", list("aAbB"))
        assert signal.SIG_IGN not in map(signal.getsignal, (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT))
        """,
    )
    project.setup(before="import os; open('sample/token.py', 'w').write(f'TOKEN = {os.environ[\"TOKEN\"]!r}')")
    project.settings(
        environment={"TOKEN": "it's $(git --version) $(date +%N)"}, test_command="python {project}/check.py"
    )
    ignoring = ["bash", "-c", 'trap "" HUP INT QUIT CHLD; exec "$@"', "bash", *TRUEWHEEL]
    done = subprocess.run([*ignoring, *map(str, project.arguments("--config", config))], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_tests_that_compile_are_given_the_builds_compilers(project):
    project.write("check/check.cpp", '#include <iostream>\nint main() { std::cout << "checked " << 6 * 7; }')
    project.settings(test_command="make -C {project}/check check && {project}/check/check")
    built = project.build()
    assert "the tests failed without make" in built.output
    assert "checked 42" in built.log
    assert built.status == 0
