"""Forms of running tests that name them alike, or that end before any has run."""

import pytest

from truewheel.cases import counted_attempts

_CASE = """
import unittest

class Case(unittest.TestCase):
    def test_basic(self): assert {}

if __name__ == "__main__":
    unittest.main()
"""


@pytest.fixture
def run(record):
    """Returns the outcomes that count, or nothing if no runner was seen."""

    def run(command, files, hidden=()):
        runs = record(command, files, hidden)
        return [it.case.outcome for it in counted_attempts(runs)] if runs else None

    return run


@pytest.mark.parametrize(
    "command",
    [
        "python a/test_it.py; python b/test_it.py",
        "python -m unittest discover a; python -m unittest discover b",
        "pytest --pyargs pkg.test_a; pytest --pyargs pkg.test_b",
    ],
)
def test_a_namesake_in_another_file_excuses_no_failure(run, write, command):
    bad, good = _CASE.format(False), _CASE.format(True)
    write({"pkg/__init__.py": "", "pkg/test_a.py": bad, "pkg/test_b.py": good}, "wheel")
    assert run(command, {"a/test_it.py": bad, "b/test_it.py": good, "pytest.ini": ""}) == ["failed", "passed"]


@pytest.mark.parametrize(
    ("command", "outcomes"),
    [("pytest broken", ["failed"]), ("pytest --no-such-option", []), ("pytest -n2 || pytest test_a.py", ["passed"])],
)
def test_a_pytest_that_cannot_start_is_seen(run, command, outcomes):
    assert run(command, {"broken/conftest.py": "import missing", "test_a.py": _CASE.format(True)}) == outcomes


def test_a_result_that_does_not_tell_its_base_class_is_counted(run):
    script = """
        import unittest

        class Result(unittest.TestResult):
            def addSuccess(self, test): pass
            def addFailure(self, test, error): self.failures.append(test)
            def addSkip(self, test, why): self.skipped.append(test)

        class Case(unittest.TestCase):
            def test_a(self): assert False
            def test_b(self): pass
            def test_c(self): self.skipTest("later")

        unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(Result())
    """
    assert run("python run.py", {"run.py": script}) == ["failed", "passed", "skipped"]


@pytest.mark.parametrize("more", [{}, {"pkg/tests/__init__.py": ""}, {"pkg/conftest.py": "from pkg import ORIGIN"}])
def test_pytests_importlib_mode_gets_the_wheel_too(run, write, more):
    write({"pkg/__init__.py": "ORIGIN = 'wheel'"}, "wheel")
    tests = "import pkg\ndef test_origin(): assert pkg.ORIGIN == 'wheel'"
    files = {"pkg/__init__.py": "ORIGIN = 'source'", "pkg/tests/test_a.py": tests, "pytest.ini": ""} | more
    assert run("pytest --import-mode=importlib", files, hidden=["pkg/__init__.py"]) == ["passed"]


def test_the_plugin_needs_no_name_that_pytest_6_lacks(run):
    script = "import pytest; del pytest.Config, pytest.version_tuple; pytest.main([])"
    assert run(f"python -c '{script}'", {"test_a.py": _CASE.format(True)}) == ["passed"]
