"""The hooks of the tests' environment, with the real pytest and unittest but no sandbox."""

import pytest

from truewheel.cases import counted_attempts

_FAILS_ONCE = """
    import os, unittest

    class Case(unittest.TestCase):
        def test_flaky(self):
            is_again = os.path.exists("ran")
            open("ran", "w").close()
            assert is_again
"""


@pytest.fixture
def run(record):
    """Runs a shell command among the files, and returns the outcome of each test that counts."""

    def run(command, files, hidden=()):
        attempts = counted_attempts(record(command, files, hidden))
        return sorted((it.case.name, "crashed" if it.crashed else it.case.outcome) for it in attempts)

    return run


def test_pytest_counts_each_test_once_by_its_worst_phase(run):
    tests = """
        import pytest

        @pytest.fixture
        def broken():
            yield
            raise OSError

        def test_good(): pass
        def test_teardown(broken): pass
        @pytest.mark.xfail
        def test_known(): assert False
    """
    found = run(
        "pytest -p xdist -n1 -p no:junitxml --continue-on-collection-errors", {"test_a.py": tests, "test_b.py": "?"}
    )
    assert found == [
        ("test_b", "failed"),
        ("test_good", "passed"),
        ("test_known", "skipped"),
        ("test_teardown", "failed"),
    ]


def test_unittest_is_counted_wherever_its_output_goes(run):
    tests = """
        import unittest

        class Case(unittest.TestCase):
            def test_good(self): pass
            def test_parts(self):
                for number in (0, 1):
                    with self.subTest(number): assert number
            @unittest.skip("later")
            def test_later(self): pass
    """
    found = run("python -m unittest 2> /dev/null", {"test_a.py": tests})
    assert found == [("test_good", "passed"), ("test_later", "skipped"), ("test_parts", "failed")]


@pytest.mark.parametrize(
    ("command", "outcomes"),
    [
        ("pytest || pytest --lf -v", ["passed"]),
        ("python -m unittest || python -m unittest", ["passed"]),
        ("""python -c 'import pytest; pytest.main([]); pytest.main([])'""", ["passed"]),
        ("BACKEND=c pytest; BACKEND=python pytest", ["failed", "passed"]),
        ("pytest --backend=c; pytest --backend=python", ["failed", "passed"]),
    ],
)
def test_a_failure_is_excused_only_by_a_rerun_under_the_same_conditions(run, command, outcomes):
    conftest = "def pytest_addoption(parser): parser.addoption('--backend')"
    assert [outcome for _, outcome in run(command, {"test_a.py": _FAILS_ONCE, "conftest.py": conftest})] == outcomes


@pytest.mark.parametrize("runner", ["pytest", "python -m unittest"])
def test_a_run_within_a_test_does_not_count(run, runner):
    tests = """
        import subprocess, sys, unittest

        class Case(unittest.TestCase):
            def test_outer(self):
                assert subprocess.call([sys.executable, "-m", "unittest", "inner"], stderr=subprocess.DEVNULL)
                assert unittest.FunctionTestCase(lambda: 1 / 0).run().errors
    """
    assert run(runner, {"test_a.py": tests, "inner.py": _FAILS_ONCE}) == [("test_outer", "passed")]


@pytest.mark.parametrize("runner", ["pytest", "python -m unittest"])
def test_a_test_that_ends_the_process_is_named(run, runner):
    tests = """
        import os, unittest

        class Case(unittest.TestCase):
            def test_first(self): pass
            def test_second(self): os._exit(0)
    """
    assert run(runner, {"test_a.py": tests}) == [("test_first", "passed"), ("test_second", "crashed")]


def test_a_file_that_crashes_on_import_is_named(run):
    assert run("pytest", {"test_a.py": "def test_a(): pass", "test_b.py": "import os; os._exit(3)"}) == [
        ("test_b", "crashed")
    ]


@pytest.mark.parametrize(
    "command",
    [
        "python -m pytest --doctest-modules",
        "pytest pkg/tests",
        "pytest --import-mode=append",
        "python -m unittest discover pkg/tests",
    ],
)
def test_the_source_can_be_read_and_only_the_wheel_imported(run, write, command):
    tests = """
        import importlib.util, pathlib, sys, unittest

        class Case(unittest.TestCase):
            def test_origin(self):
                sys.path.insert(0, ".")
                import lone, pkg.util
                assert pkg.ORIGIN == pkg.util.ORIGIN == lone.ORIGIN == "wheel"
                assert "source" in pathlib.Path("pkg/__init__.py").read_text()
                assert not importlib.util.find_spec("pkg.not_shipped")
    """
    shipped = ["pkg/__init__.py", "pkg/util.py", "lone.py"]
    write(dict.fromkeys(shipped, "ORIGIN = 'wheel'"), "wheel")
    source = dict.fromkeys([*shipped, "pkg/not_shipped.py"], "ORIGIN = 'source'")
    files = source | {"pkg/tests/__init__.py": "", "pkg/tests/test_a.py": tests}
    assert run(command, files, hidden=source) == [("test_origin", "passed")]


def test_two_tests_of_one_name_are_two(run):
    assert run("pytest --keep-duplicates test_a.py test_a.py", {"test_a.py": _FAILS_ONCE}) == [
        ("test_flaky", "failed"),
        ("test_flaky", "passed"),
    ]
