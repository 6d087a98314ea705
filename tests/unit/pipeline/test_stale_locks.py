"""Telling that a lock is stale, and moving one of its pins."""

import re
import tomllib

import pytest

from support.command import OTHER_PYTHON, PYTHON


def _lock(sample, *flags):
    return sample.truewheel("lock", sample.folder, "--python", PYTHON, *flags)


def _files(sample):
    lock = tomllib.loads((sample.folder / "truewheel.lock").read_text())
    pins = [pin for it in lock["resolutions"] for pin in it["files"]]
    pins += [pin for it in lock.get("packages", ()) for pin in it["packages"]]
    return {" ".join(pin["file"].split("-")[:2]) for pin in pins}


def _depend(sample, *names):
    sample.pyproject["project"]["dependencies"] = list(names)
    sample.save()


@pytest.fixture
def locked(sample):
    _depend(sample, "attrs")
    sample.settings(test_requires=["six", "mock"], test_command="true", system_packages=["yaml", "gmp"])
    sample.lock()
    return sample


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda it: it.settings(build_requires=["cython"]), "cython"),
        (lambda it: it.settings(test_requires=["six", "mock", "pytest"]), "pytest"),
        (lambda it: it.settings(test_requires=["six"]), "attrs, six on"),
        (lambda it: _depend(it, "attrs", "idna"), "idna"),
        (lambda it: it.settings(system_packages=["zlib"]), "system-packages zlib"),
        (lambda it: it.settings(test_tools=["git"]), "test-tools git"),
        (lambda it: it.settings(toolchain="clang"), "the toolchain 'clang'"),
    ],
)
def test_what_the_plan_shows_to_be_stale_is_refused_before_any_sandbox_runs(locked, edit, named):
    edit(locked)
    assert named in locked.build("--locked").refusal(2)
    assert locked.fake.guests == []
    assert named in locked.build("--locked", "--dry-run").refusal(2)
    assert named in _lock(locked, "--check").refusal(1)
    noted = locked.build("--dry-run")
    assert (noted.status, named in noted.output.partition("is stale")[2]) == (0, True)


def test_a_matrix_and_a_release_are_refused_alike(locked):
    locked.write("ci/m.toml", f'python = "{PYTHON}"')
    locked.settings(test_requires=["pytest"])
    locked.make_releasable()
    for flags in (["--locked"], ["--locked", "--dry-run"]):
        assert "pytest" in locked.release(*flags).refusal(2)
        assert locked.fake.guests == []
    for flags in (["--locked"], ["--locked", "--dry-run"]):
        assert "pytest" in locked.ci("run", *flags).refusal(2)
        assert locked.fake.guests == []
    assert locked.build("--locked", "--no-test").wheel


def test_a_lock_from_before_jobs_had_marks_serves_and_is_judged_all_the_same(locked):
    path = locked.folder / "truewheel.lock"
    path.write_text(re.sub(r" needs:\w+", "", path.read_text()))
    assert locked.build("--locked").wheel
    assert [guest.kind for guest in locked.fake.guests].count("PeekAtMetadata") == 0
    assert _lock(locked, "--check").status == 0
    _depend(locked, "idna")
    assert "idna" in locked.build("--locked").refusal(2)
    assert locked.fake.calls("BuildWheel") == []
    locked.settings(test_requires=["pytest"])
    assert "pytest" in locked.build("--locked", "--dry-run").refusal(2)


def test_requirements_that_only_the_backend_knows_are_checked_before_compiling(sample):
    sample.pyproject["project"]["dynamic"] = ["dependencies"]
    sample.settings(test_command="true")
    sample.fake.asks = ["cython"]
    sample.write("dynamic-dependencies.txt", "attrs")
    sample.lock()
    assert sample.build("--locked").wheel
    assert "cython" in sample.fake.calls("BuildWheel")[-1].installed
    sample.write("dynamic-dependencies.txt", "attrs idna")
    assert "idna" in sample.build("--locked").refusal(2)
    assert sample.fake.calls("BuildWheel") == []
    assert "idna" in _lock(sample, "--check").refusal(1)


def test_check_resolves_nothing_and_changes_nothing(sample):
    path = sample.folder / "truewheel.lock"
    assert "there is no truewheel.lock" in _lock(sample, "--check").refusal(1)
    assert not path.exists()
    sample.settings(system_packages=["yaml"])
    text = sample.lock().read_text()
    sample.network.wheel("setuptools", "2.0")
    assert (_lock(sample, "--check").status, sample.network.resolved) == (0, [])
    assert f"python-{OTHER_PYTHON}" in _lock(sample, "--check", "--python", OTHER_PYTHON).refusal(1)
    sample.fake.asks = ["cython"]
    assert "cython" in _lock(sample, "--check").refusal(1)
    sample.fake.asks = []
    sample.settings(system_packages=[])
    assert "changed or gone: yaml" in _lock(sample, "--check").refusal(1)
    _depend(sample, "attrs")
    assert "attrs" in _lock(sample, "--check").refusal(1)
    assert path.read_text() == text


def test_only_the_named_packages_move(locked):
    before = _files(locked)
    for name in ("setuptools", "six", "mock", "attrs", "yaml", "gmp"):
        locked.network.wheel(name, "2.0")
    done = _lock(locked, "--upgrade-package", "Six", "--upgrade-package", "yaml")
    assert "six 1.0 -> 2.0\nyaml 1.0 -> 2.0\n" in done.output
    assert _files(locked) ^ before == {"six 1.0", "six 2.0", "yaml 1.0", "yaml 2.0"}
    assert "six stays at 2.0" in _lock(locked, "--upgrade-package", "six").output
    assert locked.build("--locked").wheel


def test_a_new_requirement_moves_no_other_pin_whatever_a_build_has_remembered(locked):
    before = _files(locked)
    locked.network.wheel("six", "2.0")
    locked.settings(test_requires=["six", "mock", "pytest"])
    assert locked.build().wheel
    locked.lock()
    assert _files(locked) ^ before == {"pytest 1.0"}


def test_jobs_that_an_upgrade_does_not_cover_are_named(locked):
    locked.lock("--python", OTHER_PYTHON)
    locked.network.wheel("six", "2.0")
    assert (
        f"six was not upgraded for cp{OTHER_PYTHON.replace('.', '')}" in _lock(locked, "--upgrade-package=six").output
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--upgrade-package", "sixx"], "did you mean 'six'"),
        (["--upgrade-package", "auditwheel"], "part of the toolchain"),
        (["--upgrade-package", "six", "--offline"], "needs the network"),
        (["--upgrade-package", "six", "--check"], "cannot be given together"),
        (["--refresh", "--check"], "cannot be given together"),
    ],
)
def test_an_upgrade_that_cannot_be_meant_is_refused(locked, flags, message):
    done = _lock(locked, *flags)
    assert (done.status, message in done.output, locked.fake.guests) == (2, True, [])
