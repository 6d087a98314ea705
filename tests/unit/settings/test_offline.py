"""Commands that need a network get the name of the setting that replaces them."""

import pytest

from truewheel.errors import SettingsError
from truewheel.settings import offline


@pytest.mark.parametrize(
    ("key", "command", "program", "setting"),
    [
        ("before-all", "yum install -y libffi-devel", "yum", "system-packages"),
        ("before-all", "dnf -y --nogpgcheck install gmp", "dnf", "system-packages"),
        ("before-all", "cd x && DEBIAN_FRONTEND=noninteractive apt-get update", "apt-get", "build-tools"),
        ("before-all", "sudo -E apt install swig", "apt", "build-tools"),
        ("before-all", "/usr/bin/yum install gmp", "yum", "system-packages"),
        ("before-test", "if true; then apk add gdb; fi", "apk", "test-tools"),
        ("before-all", "set -e\ncurl -O $URL", "curl", "put the files in the project"),
        ("before-build", "git clone $URL", "git clone", "put the files in the project"),
    ],
)
def test_advice(key, command, program, setting):
    advice = offline.advice(key, command)
    assert advice.startswith(f"'{key}' calls {program},")
    assert setting in advice


@pytest.mark.parametrize(
    "command", ["", "make install", "echo run yum install first", "./adapt install", "make -C curl", "git describe"]
)
def test_an_innocent_command_gets_none(command):
    assert offline.advice("before-all", command) == ""


def test_a_hook_that_must_fail_is_refused_before_any_work(plan):
    with pytest.raises(SettingsError, match=r"\[tool.cibuildwheel\]: 'before-all' needs the network") as caught:
        plan('[tool.cibuildwheel.linux]\nbefore-all = "yum install -y gmp-devel && make"')
    assert "'system-packages'" in caught.value.hint


def test_following_the_advice_ends_the_refusal(plan):
    job = plan("""
        [tool.cibuildwheel]
        before-all = "yum install -y gmp-devel"
        [tool.truewheel]
        system-packages = ["gmp"]
        before-all = ""
    """)
    assert job.settings.before_all == ""
    assert "before-all" not in str(job.notes)


def test_a_hook_that_may_survive_only_gets_a_note(plan):
    [note] = plan('[tool.truewheel]\nbefore-all = "yum install -y gmp || true"').notes
    assert "'system-packages'" in note


def test_a_test_hook_does_not_matter_when_no_tests_run(plan):
    pyproject = '[tool.truewheel]\nbefore-test = "yum install gdb"\ntest-command = "pytest"'
    assert plan(pyproject, tests=False).notes == ()
    with pytest.raises(SettingsError, match="'before-test' needs the network"):
        plan(pyproject)
