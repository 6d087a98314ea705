"""The Python interface. Builds are faked in the process that `truewheel.build` would start."""

import dataclasses
import inspect
import pickle
import signal
import subprocess
import sys
from functools import partial

import pytest

import truewheel
from support.command import PYTHON, TOP, abi
from support.fakes import FakeConda, FakePyPI
from truewheel import api, cli
from truewheel.cli.answer import answer
from truewheel.pipeline.effects import Effects


@pytest.fixture
def build(sample, monkeypatch):
    fetchers = (partial(kind, sample.network) for kind in (FakeConda, FakePyPI))
    effects = Effects(lambda *_args, **_options: sample.fake, *fetchers)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(api, "_ask", lambda arguments, _: pickle.loads(pickle.dumps(answer(arguments, effects))))
    return partial(truewheel.build, sample.folder)


def test_the_public_names_are_these_and_each_is_documented():
    results = ["BuildResult", "JobResult", "Wheel", "PythonResult", "Finding", "Failure"]
    errors = ["TruewheelError", "JobError", "SettingsError", "LockError", "MachineError", "Interrupted"]
    assert dir(truewheel) == sorted(["__version__", "build", *results, *errors])
    assert truewheel.nox.__all__ == ["sessions"]
    page = (TOP / "docs/reference/python.md").read_text()
    fields = [field.name for name in results for field in dataclasses.fields(getattr(truewheel, name))]
    keywords = [name for it in (truewheel.build, truewheel.nox.sessions) for name in inspect.signature(it).parameters]
    assert [name for name in (*results, *errors, *fields, *keywords) if f"`{name}`" not in page] == []
    assert all(issubclass(getattr(truewheel, name), truewheel.TruewheelError) for name in errors)
    assert not hasattr(truewheel, "StaleLock")


def test_each_flag_of_the_command_is_a_keyword():
    flags = {max(it.opts, key=len).lstrip("-").removeprefix("no-").replace("-", "_") for it in cli.build.build.params}
    assert flags ^ set(inspect.signature(truewheel.build).parameters) == {"config", "configs", "progress"}


def test_importing_it_imports_nothing_else():
    code = "import sys; before = set(sys.modules); import truewheel; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["truewheel"]


def test_a_result_tells_of_wheels_tests_and_reports(sample, build, tmp_path):
    sample.settings(test_command="true")
    sample.fake.on_test = lambda guest: guest.report(test_a="passed", test_b="skipped")
    result = build(configs=["release", "avx2"], python=PYTHON)
    ((job,), (wheel,)) = result.jobs, result.wheels
    assert (job.name, job.outcome, job.cached) == (f"{abi(PYTHON)}-x86_64-release+avx2", "passed", False)
    assert (wheel.path.parent, wheel.size) == (tmp_path / "wheelhouse/avx2", wheel.path.stat().st_size)
    assert f"{abi(PYTHON)}-{abi(PYTHON)}-manylinux_2_17_x86_64" in wheel.tags
    assert [(it.python, it.ok, it.passed, it.failed, it.skipped) for it in job.tests] == [(PYTHON, True, 1, 0, 1)]
    assert (result.reports / "report.html").exists()
    with pytest.raises(dataclasses.FrozenInstanceError):
        job.wheel = None
    assert build(configs="release,avx2").jobs[0].cached
    assert [(it.outcome, it.wheel) for it in build(dry_run=True).jobs] == [("planned", None)]


def test_an_error_carries_the_wheels_that_did_pass(sample, build):
    sample.settings(test_command="true")
    sample.fake.on_test = lambda guest: guest.report(test_a="failed" if guest.python == "3.13" else "passed")
    with pytest.raises(truewheel.JobError, match="cp313-x86_64-release failed in step 'test'") as caught:
        build(python=["3.12", "3.13"])
    error = pickle.loads(pickle.dumps(caught.value))
    passed, failed = error.result.jobs
    assert error.result.wheels == (passed.wheel,)
    assert (failed.failure.step, failed.tests[0].failed_tests) == ("test", ("test_it.test_a",))
    assert "test_a" in error.excerpt


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"python": 3.10}, "SettingsError", "python takes text"),
        ({"configs": "avx3"}, "SettingsError", "avx3"),
        ({"jobs": 0}, "SettingsError", "jobs"),
        ({"out": ""}, "SettingsError", "empty"),
        ({"offline": True, "refresh": True}, "SettingsError", "needs the network"),
        ({"locked": True}, "LockError", "there is none"),
        ({"locked": True, "dry_run": True}, "LockError", "there is none"),
        ({"offline": True}, "MachineError", "not in the store"),
    ],
)
def test_each_cause_has_its_error(build, keywords, kind, message):
    with pytest.raises(truewheel.TruewheelError, match=message) as caught:
        build(**keywords)
    assert (type(caught.value), caught.value.result.wheels) == (getattr(truewheel, kind), ())


def test_no_module_of_the_current_folder_runs_and_nothing_is_printed(write, capfd):
    write({"click.py": "raise SystemExit('it ran')"}, ".")
    with pytest.raises(truewheel.SettingsError, match="--help does not exist"):
        truewheel.build("--help")
    assert capfd.readouterr() == ("", "")
