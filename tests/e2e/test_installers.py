"""Hooks that run pip and uv, against an index of the test's own."""

import tomllib

import pytest

from support.index import Index
from support.project import module

_WRITE_HEADER = """python -c "import answer; print('#define ANSWER', answer.VERSION[0])" > answer.h"""
_CHECK = 'python -c "import sample; assert sample.answer() == {}"'


@pytest.fixture
def index(tmp_path):
    (made := Index(tmp_path / "index")).wheel("answer", "1.0")
    return made


def _uses_answer(project, install, expected):
    project.write("native.c", module("ANSWER", prelude='#include "answer.h"'))
    project.write("prepare.sh", f"set -e\n{install}\n{_WRITE_HEADER}\n")
    project.settings(before_build="sh prepare.sh", test_command=_CHECK.format(expected))


def test_what_a_script_installs_is_pinned_until_its_needs_change(project, index, sandbox):
    _uses_answer(project, "python -m pip install -r needs.txt", 1)
    project.write("needs.txt", "answer\n")
    lock = tomllib.loads(project.lock(env=index.variables).read_text())
    assert [pin["file"] for it in lock["served"] for pin in it["pins"]] == ["answer-1.0-py3-none-any.whl"]

    index.wheel("answer", "2.0")
    built = project.build("--locked", "--offline", env=index.variables, sandbox=sandbox)
    assert built.status == 0, built.output

    project.write("needs.txt", "answer>=2\n")
    refused = project.build("--locked", env=index.variables, sandbox=sandbox)
    assert refused.status == 2
    assert "does not pin the version of answer" in refused.output


def test_a_hook_cannot_take_away_a_declared_requirement_and_keeps_its_own(project, index):
    index.wheel("declared", "1.0"), index.wheel("declared", "2.0"), index.wheel("asked", "1.0")
    project.pyproject["build-system"] |= {"build-backend": "backend", "backend-path": ["."]}
    project.pyproject["build-system"]["requires"].append("declared>=2")
    project.write(
        "backend.py",
        """
        from setuptools import build_meta
        def get_requires_for_build_wheel(*args, **options):
            return ["asked"]
        def build_wheel(*args, **options):
            import answer, asked, declared
            assert (answer.VERSION, asked.VERSION, declared.VERSION) == ("1.0", "1.0", "2.0")
            return build_meta.build_wheel(*args, **options)
        """,
    )
    # The second command is how nox looks for uv, which must not install it.
    project.settings(before_build="pip install answer declared==1.0 && ! uv self version --output-format json")
    built = project.build(env=index.variables)
    assert built.status == 0, built.output
    assert built.log.count("$ pip install") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "install",
    [
        "uv pip install --exclude-newer 2020-01-01 answer",
        "pipx install --pip-args=-q answer && answer && pip install answer",
        "python -m venv /tmp/own && /tmp/own/bin/pip install answer && . /tmp/own/bin/activate",
    ],
)
def test_other_installers_get_pinned_packages(project, index, install):
    index.wheel("answer", "1.0", "VERSION = '1.0'\nmain = print", script="answer = answer:main")
    _uses_answer(project, install, 1)
    built = project.build(env=index.variables)
    assert built.status == 0, built.output


@pytest.mark.slow
def test_a_release_records_what_hooks_and_tests_install_and_is_rebuilt_with_it(project, index):
    index.wheel("checker", "1.0")
    _uses_answer(project, "pip install answer", 1)
    project.settings(before_test="pip install checker", test_command="python -c 'import checker'")
    project.write("MANIFEST.in", "include prepare.sh\n")
    project.make_releasable()
    released = project.release(env=index.variables)
    assert released.status == 0, released.output
    names = project.released_dependencies().keys()
    assert {"answer-1.0-py3-none-any.whl", "checker-1.0-py3-none-any.whl"} <= names

    index.wheel("answer", "2.0")
    verified = project.truewheel("verify", project.out, "--rebuild", "--sandbox", project.sandbox, env=index.variables)
    assert verified.status == 0, verified.output
