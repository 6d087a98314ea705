"""Which versions a job gets: the backend's wishes, sdists, locks, and working offline."""

import tomllib

import pytest

from support.command import OTHER_PYTHON, PYTHON
from support.fakes import used
from truewheel.errors import SettingsError
from truewheel.guest import messages


def _locked_files(lock):
    return {file["file"] for entry in tomllib.loads(lock.read_text())["resolutions"] for file in entry["files"]}


def test_a_backend_gets_what_it_asks_for_and_its_hooks_run_once(sample):
    sample.fake.asks = ["cython"]
    sample.settings(before_build="generate")
    built = sample.build()
    assert used(built) == {"cython": "1.0", "setuptools": "1.0"}
    assert built.log.count("$ generate") == 1


def test_the_store_remembers_a_resolution_until_refresh(sample):
    assert used(sample.build())["setuptools"] == "1.0"
    sample.network.wheel("setuptools", "1.1")
    assert used(sample.build())["setuptools"] == "1.0"
    assert sample.network.resolved == sample.network.downloaded == []
    assert used(sample.build("--refresh"))["setuptools"] == "1.1"


def test_an_sdist_is_built_once_with_its_own_requirements_and_without_the_projects_settings(sample):
    sample.network.sdist("helper", "2.0", build_requires=["tool"], requires=["six"])
    sample.settings(build_requires=["helper"], before_build="generate")
    assert used(sample.build()) == {"helper": "2.0", "setuptools": "1.0", "six": "1.0"}
    helper, _ = sample.fake.calls("BuildWheel")
    assert (helper.installed, helper.request.backend["hooks"]) == ({"tool": "1.0"}, {})
    assert sample.build().wheel
    assert len(sample.fake.calls("BuildWheel")) == 1


def test_an_sdist_that_needs_itself_is_named(sample):
    sample.network.sdist("helper", "1.0", build_requires=["tool"])
    sample.network.sdist("tool", "1.0", build_requires=["helper", "six"])
    sample.settings(build_requires=["helper"])
    assert "helper-1.0.tar.gz -> tool-1.0.tar.gz -> helper-1.0.tar.gz" in sample.build().refusal()


@pytest.mark.parametrize(("tag", "glibc"), [("manylinux2014", "2.17"), ("manylinux_2_28", "2.28")])
def test_tests_move_to_a_newer_glibc_when_their_requirements_need_it(sample, tag, glibc):
    sample.network.wheel("numpy", "2.3", f"py3-none-{tag}_x86_64")
    sample.settings(test_requires=["numpy"], test_command="true")
    (check,) = sample.build().job["checks"]
    assert (check["loaded"]["glibc"], check["tests"]["glibc"]) == ("2.17", glibc)
    (guest,) = sample.fake.calls("Test")
    assert guest.parts == ["base", f"sysroot-{glibc}", f"python-{PYTHON}"]


def test_a_wheels_requirements_are_fetched_only_if_loading_asks_for_them(sample):
    sample.pyproject["project"]["dependencies"] = ["provider"]
    sample.save()
    assert sample.build().wheel
    assert "provider" not in sample.network.resolved
    sample.fake.on_load = lambda guest: messages.LoadReply(needs_requirements=not guest.installed)
    assert sample.build().wheel
    assert [guest.installed for guest in sample.fake.calls("Load")] == [{}, {"provider": "1.0"}]


def test_a_misspelt_package_is_resolved_before_any_download(sample):
    def refuse(name):
        raise SettingsError(f"there is no {name}")

    sample.settings(system_packages=["ymal"])
    sample.network.newest = refuse
    assert "there is no ymal" in sample.build().refusal(2)
    assert sample.network.downloaded == []


@pytest.mark.parametrize("config", ["release", "cross-compile", "clang,asan"])
def test_a_lock_pins_all_that_a_build_and_its_tests_then_need(sample, tmp_path, config):
    sample.fake.asks, sample.fake.asks_for_sdist = ["cython"], ["scm"]
    sample.network.sdist("helper", "1.0", build_requires=["tool"])
    sample.pyproject["project"]["dependencies"] = ["attrs"]
    sample.settings(build_requires=["helper"], test_requires=["six"], test_command="true")
    sample.settings(system_packages=["yaml"], build_tools=["m4"], test_tools=["git"])
    # The wheel that this leaves in the store would hide what its sdist needs.
    assert sample.build("--config", config).wheel
    names = {file.partition("-")[0] for file in _locked_files(sample.lock("--config", config))}
    assert names == {"setuptools", "cython", "scm", "helper", "tool", "attrs", "six"}
    assert sample.build("--locked", "--config", config, env={"TRUEWHEEL_CACHE": tmp_path / "empty"}).wheel
    assert sample.network.resolved == []


def test_a_lock_decides_until_it_is_refreshed(sample):
    text = sample.lock().read_text()
    sample.network.wheel("setuptools", "1.1")
    assert used(sample.build("--locked", "--refresh"))["setuptools"] == "1.0"
    assert sample.lock().read_text() == text
    sample.lock("--refresh")
    assert used(sample.build("--locked"))["setuptools"] == "1.1"


def test_locked_refuses_a_missing_or_stale_lock(sample):
    assert "truewheel lock" in sample.build("--locked").refusal(2)
    sample.lock()
    sample.settings(build_requires=["six"])
    assert "stale" in sample.build("--locked").refusal(2)
    assert "stale" in sample.build().output


def test_locking_another_stack_keeps_the_first_and_drops_what_no_job_uses(sample):
    first = sample.write("../first.toml", 'build-requires = ["six"]')
    sample.lock("--config", first)
    assert "six-" in sample.lock("--config", "cross-compile").read_text()
    for stack in (first, "cross-compile"):
        assert sample.build("--locked", "--config", stack).wheel
    first.write_text("")
    text = sample.lock("--config", first).read_text()
    assert "six-" not in text
    assert "gcc-aarch64" in text


def test_a_lock_is_not_written_unless_every_job_succeeds(sample):
    sample.settings(before_build="false")
    assert sample.truewheel("lock", sample.folder, "--python", PYTHON).status == 1
    assert not (sample.folder / "truewheel.lock").exists()


def test_a_matrix_is_locked_whole(sample):
    sample.write("ci/m.toml", f'python = ["{PYTHON}", "{OTHER_PYTHON}"]\nrequires = "six"\ncommands = "python -m six"')
    locked = sample.truewheel("lock", "--matrix", "m", cwd=sample.folder)
    assert locked.status == 0, locked.output
    assert len(sample.ci("run", "--locked").wheels) == 2
    assert [guest.installed for guest in sample.fake.calls("Test")] == [{"six": "1.0"}] * 2


def test_offline_works_after_one_build_and_says_so_before(sample):
    assert "without --offline" in sample.build("--offline").refusal(3)
    assert sample.build().wheel
    sample.settings(test_requires=["six"], test_command="true")
    assert "the store has never resolved six" in sample.build("--offline").refusal(3)
    expected = sample.build().wheel.read_bytes()
    assert sample.build("--offline").wheel.read_bytes() == expected
    assert sample.network.resolved == []
