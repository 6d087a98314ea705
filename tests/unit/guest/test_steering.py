"""The arguments of `truewheel test` reach the real pytest and unittest, however a command starts them."""

import pytest

from truewheel.cases import counted_attempts

_FILES = {
    "tests/test_a.py": """
        import subprocess, sys, unittest

        class Case(unittest.TestCase):
            def test_one(self): pass
            def test_two(self): pass
            def test_nested(self):
                assert subprocess.run([sys.executable, "-m", "pytest", "tests/test_b.py"]).returncode == 0
    """,
    "tests/test_b.py": "def test_three(): pass",
    "run.py": "import pytest, sys; sys.exit(pytest.main(['tests', *sys.argv[1:]]))",
}


@pytest.mark.parametrize(
    ("command", "arguments", "ran"),
    [
        ("pytest tests", ["-k", "one or three"], ["test_one", "test_three"]),
        ("cd . && python -m pytest -q tests | cat", ["tests/test_a.py::Case::test_two"], ["test_two"]),
        ("pytest -p xdist -n 2 tests", ["tests/test_b.py"], ["test_three"]),
        ("pytest -p xdist -n 2 tests", ["--pdb", "-k", "two"], ["test_two"]),
        ("python run.py", ["-k", "two"], ["test_two"]),
        ("python -m unittest discover tests", ["-k", "one"], ["test_one"]),
        # The pytest that this test starts would find nothing, and fail.
        ("pytest tests", ["-k", "nested"], ["test_nested"]),
    ],
)
def test_only_the_chosen_tests_run(record, command, arguments, ran):
    steering = {"arguments": arguments, "is_unnamed": False, "debugger": ()}
    attempts = counted_attempts(record(command, _FILES, steering=steering))
    assert sorted((it.case.name, it.case.outcome) for it in attempts) == [(name, "passed") for name in ran]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest tests", ("{}/tests/test_a.py::TestIt::test_bad[a b]",)),
        ("mkdir empty && cd empty && pytest --rootdir . ../tests", ("{}/tests/test_a.py::TestIt::test_bad[a b]",)),
        ("python -m unittest discover old", ("-k", "*test_u.Case.test_bad")),
    ],
)
def test_a_failure_knows_the_arguments_that_choose_it(record, tmp_path, command, expected):
    files = {
        "tests/test_a.py": """
            import pytest

            class TestIt:
                @pytest.mark.parametrize("text", ["a b"])
                def test_bad(self, text): assert False
        """,
        "old/test_u.py": "import unittest\nclass Case(unittest.TestCase):\n    def test_bad(self): assert False",
    }
    (attempt,) = counted_attempts(record(command, files))
    assert attempt.case.selection == tuple(it.format(tmp_path / "demo") for it in expected)


def test_a_rewritten_module_is_kept_until_its_text_changes(record, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    runs = (
        "pytest -p no:cacheprovider; rm -rf __pycache__; pytest; rm -rf __pycache__; sed -i s/1$/2/ test_a.py; pytest"
    )
    recorded = record(runs, {"test_a.py": "def test_it(): assert 1 == 1\n"}, rewritten=str(kept))
    assert [counted_attempts([run])[0].case.message for run in recorded] == ["", "", "assert 1 == 2"]
    assert len(list(kept.iterdir())) == 1
