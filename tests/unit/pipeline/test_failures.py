"""What becomes of a failure, and what a person is told."""

import os
import signal
from xml.etree import ElementTree

import pytest

from support.command import OTHER_PYTHON, PYTHON, abi
from support.processes import wait_until

_PLAIN, _AVX2 = f"{abi(PYTHON)}-x86_64-release", f"{abi(PYTHON)}-x86_64-release+avx2"
_TWO_CELLS = f'configs = ["release", "release,avx2"]\npython = "{PYTHON}"\n'


def _fail_with_avx2(guest):
    if guest.request.repair["label"]:
        guest.compile("native.c", "native.c:2:2: error: #error planted")
        guest.fail()


@pytest.mark.parametrize("step", ["before-all", "before-build", "build", "load", "before-test", "test", "after-test"])
def test_a_failure_names_its_step_and_withholds_the_wheel(sample, step):
    if step in ("build", "load"):
        setattr(sample.fake, f"on_{step}", lambda guest: guest.fail())
    else:
        sample.settings(**{"test-command": "true", "test-command" if step == "test" else step: "false"})
    built = sample.build()
    assert f"{_PLAIN} failed in step '{step}'" in built.refusal()
    assert built.job["log"] in built.refusal()


@pytest.mark.parametrize(
    ("status", "words"), [(137, "killed by signal 9"), (2, "ended with status 2"), (0, "the sandbox left no reply")]
)
def test_a_sandbox_that_does_not_answer(sample, status, words):
    sample.fake.run = lambda _call: status
    assert words in sample.build().refusal()


def test_one_failure_does_not_lose_the_other_wheels(sample):
    sample.fake.on_build = lambda guest: guest.python == PYTHON and guest.fail()
    built = sample.build("--python", f"{PYTHON},{OTHER_PYTHON}")
    assert built.status == 1
    assert [wheel.name.split("-")[2] for wheel in built.wheels] == [abi(OTHER_PYTHON)]
    assert {job["python"]: job["outcome"] for job in built.run["jobs"]} == {PYTHON: "failed", OTHER_PYTHON: "passed"}


def test_an_allowed_failure_is_shown_and_fails_nothing(sample):
    sample.write("ci/m.toml", _TWO_CELLS + 'allow-failure = ["*avx2"]')
    sample.fake.on_build = _fail_with_avx2
    done = sample.ci("run", "--fail-fast")
    assert (done.status, done.outcomes) == (0, {_PLAIN: "passed", _AVX2: "allowed failure"})
    assert "planted" in done.output
    assert ElementTree.parse(done.out / ".reports/junit.xml").getroot().get("failures") == "0"


def test_only_the_cells_that_failed_are_run_again(sample):
    sample.write("ci/m.toml", _TWO_CELLS)
    sample.fake.on_build = _fail_with_avx2
    assert sample.ci("run").outcomes == {_PLAIN: "passed", _AVX2: "failed"}
    assert sample.ci("run", "--only", _PLAIN).outcomes == {_PLAIN: "passed"}
    assert "None of the chosen" in sample.ci("run", "--rerun-failed", "--only", _PLAIN).output
    sample.fake.on_build = lambda _guest: None
    assert sample.ci("run", "--rerun-failed").outcomes == {_AVX2: "passed"}
    assert "Every cell passed" in sample.ci("run", "--rerun-failed").output


def test_fail_fast_stops_running_and_waiting_cells(sample):
    def build(guest):
        if not guest.request.repair["label"]:
            guest.run("sleep")
        wait_until(lambda: len(sample.fake.calls("BuildWheel")) == 2, seconds=30)
        guest.fail()

    sample.write("ci/m.toml", f'configs = ["release", "avx", "avx2"]\npython = "{PYTHON}"')
    sample.fake.on_build = build
    done = sample.ci("run", "--fail-fast", "--jobs", 2)
    assert (done.status, list(done.outcomes.values())) == (1, ["cancelled", "failed", "cancelled"])
    assert len(sample.fake.calls("BuildWheel")) == 2


def test_ctrl_c_interrupts_the_running_job_and_the_next_fetches_nothing(sample):
    def build(guest):
        os.kill(os.getpid(), signal.SIGINT)
        guest.run("sleep")

    sample.fake.on_build = build
    stopped = sample.build("--python", "3.12,3.13", "--jobs", 1)
    assert (stopped.status, list(stopped.outcomes.values())) == (130, ["interrupted", "interrupted"])
    assert [name for name in sample.network.downloaded if name.startswith("python-")] == ["python-3.12"]


def test_a_cell_that_hangs_is_stopped_by_its_timeout(sample):
    sample.write("ci/m.toml", f'python = "{PYTHON}"\ntimeout = "1s"')
    sample.settings(before_build="sleep")
    assert "after its timeout of 1 s" in sample.ci("run").refusal()


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([{"test_a": "passed", "test_b": "failed"}], "FAILED test_it.py::test_b - assert 7 == 8"),
        ([{"test_a": "failed"}, {"test_b": "passed"}], "1 test failed, although the command exited with status 0"),
        ([{"test_a": "", "ends": False}], "the process ended during this test"),
        ([{}], "the test command found no tests"),
    ],
)
def test_a_command_that_succeeds_hides_no_failure(sample, runs, words):
    sample.settings(test_command="pytest | cat")
    sample.fake.on_test = lambda guest: [guest.report(**run) for run in runs]
    assert words in sample.build().refusal()
    assert sample.build("--no-test").wheel


def test_a_test_that_passes_when_run_again_has_passed(sample):
    sample.settings(test_command="pytest || pytest --last-failed")
    sample.fake.on_test = lambda guest: [guest.report(test_a=outcome) for outcome in ("failed", "passed")]
    assert sample.build().job["checks"][0]["tests"] == {"glibc": "2.17", "passed": 1}


@pytest.mark.parametrize(
    ("tool", "settings", "expected"),
    [
        ("truewheel", {"test_requirs": []}, ["pyproject.toml", "'test-requirs'", "did you mean 'test-requires'"]),
        ("cibuildwheel", {"before_all": "yum install -y libnosuch-devel"}, ["before-all", "system-packages"]),
    ],
)
def test_bad_settings_end_with_status_2_and_reports(sample, tool, settings, expected):
    sample.settings(tool, **settings)
    built = sample.build()
    for words in expected:
        assert words in built.refusal(2)
    assert built.run["exit-status"] == 2


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--config", "avx"], "avx is an instruction set of x86_64"),
        (["--config", "asan"], "sanitizers need the real processor"),
        (["--python", "3.15"], "no locked Python 3.15 for aarch64"),
    ],
)
def test_what_cannot_be_cross_compiled_is_refused_with_the_reason(sample, flags, reason):
    assert reason in sample.build("--config", "release,cross-compile", *flags).refusal(2)


def test_a_dry_run_prints_commands_and_touches_nothing(sample, tmp_path):
    sample.settings(before_build="make generated", test_command="pytest {project}")
    planned = sample.build("--dry-run", "--config", "avx2")
    for words in (f"{abi(PYTHON)}-x86_64-avx2", "make generated", "-march=x86-64-v3", "pytest /project", "auditwheel"):
        assert words in planned.output
    assert list(tmp_path.iterdir()) == [sample.folder]
