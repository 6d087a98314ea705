"""What would make a pure wheel a compiled one."""

import pytest

from truewheel.source.switches import why_pure

_HATCH = "[tool.hatch.build.targets.wheel.hooks.mypyc]\nenable-by-default = false\n[tool.hatch.build.hooks.vcs]\n"
_BACKEND = {"pyproject.toml": 'build-system.backend-path = ["own"]', "own/b.py": "os.environ['DEMO_COMPILE'] == 'yes'"}


@pytest.mark.parametrize(
    ("files", "given", "words"),
    [
        ({"setup.py": 'getenv("A_USE_CYTHON", "0") == "1"; getenv("A_CYTHON_TRACE")'}, [], '{ A_USE_CYTHON = "1" }'),
        (_BACKEND, [], '{ DEMO_COMPILE = "yes" }'),
        ({"pyproject.toml": _HATCH}, [], '{ HATCH_BUILD_HOOK_ENABLE_MYPYC = "true" }'),
        ({"setup.py": '"A_NO_EXTENSIONS" in os.environ'}, ["A_NO_EXTENSIONS"], "sets A_NO_EXTENSIONS, which turns"),
        ({"setup.py": "try:\n    from Cython.Build import cythonize"}, [], 'build-requires = ["cython"]'),
        ({"tox.ini": "pass_env = A_USE_MYPYC"}, [], "mention A_USE_MYPYC, but no build script"),
    ],
)
def test_a_switch_is_named(write, files, given, words):
    assert words in why_pure(write(files), given)


def test_a_variable_that_would_not_help_is_not_named(write):
    code = 'environ.get("A_PURE_PYTHON"); environ.get("A_WITH_CYTHON"); environ.get("README_TEXT")'
    assert why_pure(write({"setup.py": code, "tox.ini": "PIP_COMPILE"}), ["A_WITH_CYTHON"]) == ""
