"""Settings that name a file which the sdist lacks."""

import pytest

from truewheel.errors import SettingsError

_SDIST = {"PKG-INFO": "Name: demo\n", "ci/there.sh": ""}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('before-all = ".github/deps.sh"', "'before-all' names .github/deps.sh,"),
        ('before-build = "pip install cython && bash -e {project}/ci/b.sh {project}"', "'before-build' names ci/b.sh,"),
        ('test-command = "cd {project}/ci && python run.py"', "'test-command' names ci/run.py,"),
        ('test-command = "pytest -q {package}/tests/a.py::b"', "'test-command' names tests/a.py,"),
        ('before-all = "sh a.sh"\ntest-command = "sh {project}/b.sh"', "names a.sh; 'test-command' names b.sh,"),
    ],
)
def test_it_is_refused_before_any_work(plan, settings, said):
    with pytest.raises(SettingsError, match=f"{said} which the sdist lacks") as caught:
        plan(f"[tool.truewheel]\n{settings}", _SDIST)
    assert "A checkout has them" in caught.value.hint


@pytest.mark.parametrize(
    "settings",
    [
        'before-all = "sh ci/there.sh && sh ci/made.sh"',
        'before-all = "echo true > made.sh && sh made.sh"',
        'before-all = "sh optional.sh || true"',
        'before-all = "sh optional.sh; true"',
        'before-all = "if true; then make; fi"\ntest-command = "sh {project}/made.sh"',
        'before-all = "python -m pip --version && /usr/local/bin/tool && sh $SCRIPT"',
        'test-command = "pytest --junitxml {project}/out.xml --pyargs demo"',
        'test-command = "python copied.py"',
    ],
)
def test_a_file_that_may_be_made_or_done_without_is_not(plan, settings):
    assert plan(f"[tool.truewheel]\n{settings}", _SDIST).project == "demo"


def test_the_tests_files_do_not_matter_when_no_tests_run(plan):
    assert not plan('[tool.truewheel]\ntest-command = "sh {project}/b.sh"', _SDIST, tests=False).runs_tests
