"""When the tests get the build's compilers and tools."""

import pytest


def _fails_without_compilers(said):
    def on_test(guest):
        if "gcc" not in guest.parts:
            guest.say(said)
            guest.fail("the command exited with status 1")

    return on_test


@pytest.mark.parametrize(
    ("said", "attempts", "status"),
    [
        ("sh: line 1: make: command not found", 2, 0),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'cc'", 2, 0),
        ("error: command 'g++' failed: No such file or directory", 2, 0),
        ("table.cc: No such file or directory", 1, 1),
        ("assert 7 == 8", 1, 1),
    ],
)
def test_only_a_failure_for_want_of_one_is_run_again(sample, said, attempts, status):
    sample.settings(test_command="check", system_packages=["yaml"])
    sample.lock()
    sample.fake.on_test = _fails_without_compilers(said)
    assert sample.build("--locked").status == status
    assert len(sample.fake.calls("Test")) == attempts
    assert "system-packages" not in sample.fake.calls("Test")[-1].parts


def test_the_setting_saves_the_first_attempt(sample):
    sample.settings(test_command="check", test_with_compilers=True)
    sample.fake.on_test = _fails_without_compilers("sh: cc: command not found")
    assert sample.build().job["checks"][0]["tests"]["glibc"] == "2.28"
    assert len(sample.fake.calls("Test")) == 1
