"""A stored result is returned when nothing changed, and never when something did."""

import os
import shutil
import tomllib

import pytest
import tomli_w

from support.command import PYTHON
from support.project import module
from truewheel.pipeline import reuse
from truewheel.source import contents


@pytest.fixture
def sample(sample):
    sample.settings(test_command="true")
    return sample


def _reason(sample, *flags, **options):
    built = sample.build(*flags, cache=True, **options)
    assert built.status == 0, built.output
    assert built.job["cached"] == (built.job["rebuilt-because"] is None) == (not sample.fake.guests)
    return built.job["rebuilt-because"]


def test_an_unchanged_job_needs_no_sandbox_in_any_clone(sample, tmp_path):
    sample.commit()
    first = sample.build(cache=True)
    expected, checks = first.wheel.read_bytes(), first.job["checks"]
    sample.git("clone", "-q", sample.folder, elsewhere := tmp_path / "elsewhere")
    sample.git("-C", elsewhere, "remote", "remove", "origin")
    sample.git("-C", elsewhere, "remote", "add", "origin", sample.folder)

    again = sample.build(cache=True, source=elsewhere)
    assert again.wheel.read_bytes() == expected
    assert again.job["rebuilt-because"] is None
    assert (again.job["cached"], again.job["checks"], again.run["sandbox"]) == (True, checks, None)
    assert "nothing changed" in again.output
    assert "building sample" in again.log
    uncached = sample.build().job
    assert (uncached["cached"], uncached["rebuilt-because"]) == (False, "of --no-cache")


def test_each_change_to_the_source_is_seen_and_named(sample):
    assert _reason(sample) == "it has no stored result"
    source = sample.folder / "native.c"
    before = source.stat()
    source.write_text(module("8"))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    sample.fake.on_build = lambda guest: guest.files.update({"sample/new.py": b""})
    assert _reason(sample) == "native.c changed"
    assert "sample/new.py" in sample.build(cache=True).members

    data, link = sample.write("data", ""), sample.folder / "link"
    link.symlink_to("data")
    assert _reason(sample) == "data, link changed"
    data.chmod(0o755)
    assert _reason(sample) == "data changed"
    link.unlink()
    link.symlink_to("native.c")
    assert _reason(sample) == "link changed"
    data.unlink()
    assert _reason(sample) == "data changed"
    for name in "abcde":
        sample.write(name, "")
    assert _reason(sample) == "a, b, c and 2 more changed"


def test_a_commit_or_a_tag_is_a_change_and_an_ignored_file_is_none(sample):
    sample.write(".gitignore", "*.log\n")
    sample.commit()
    _reason(sample)
    sample.write("notes.log", "")
    assert _reason(sample) is None
    sample.git("tag", "v3")
    assert _reason(sample) == "git's commit, tags or index changed"


def test_settings_and_the_choice_to_test_are_inputs_and_a_failure_is_never_stored(sample, tmp_path):
    config = tmp_path / "mine.toml"
    config.write_text("cflags = '-DA'")
    _reason(sample, "--config", config, "--no-test")
    assert _reason(sample, "--config", config) == "whether tests run changed"
    assert _reason(sample, "--config", config, "--timeout", "1h") is None
    assert _reason(sample, "--config", config, "--gpus", "all") == "--gpus changed"
    assert _reason(sample, "--config", config) is None
    config.write_text("cflags = '-DB'")
    assert _reason(sample, "--config", config) == "the setting 'cflags' changed"
    config.write_text("cflags = '-DB'\ntest-command = 'false'")
    for _ in range(2):
        assert "step 'test'" in sample.build("--config", config, cache=True).refusal()


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("test_requires", "its requirements changed: helper-1.1-py3-none-any.whl"),
        ("system_packages", "the pins of 'system-packages' changed: helper-1.1-0.conda"),
    ],
)
def test_what_another_run_refreshed_is_a_change(sample, setting, reason):
    sample.settings(**{setting: ["helper"]})
    _reason(sample)
    sample.network.wheel("helper", "1.1")
    assert _reason(sample) is None
    assert sample.build("--refresh").status == 0
    assert _reason(sample) == reason
    assert _reason(sample, "--refresh") == "its requirements are resolved afresh"


def test_the_toolchain_in_the_lock_beside_an_sdist_is_an_input(sample, tmp_path):
    sdist = shutil.make_archive(tmp_path / "sample-2.0", "gztar", tmp_path, "sample")
    sample.truewheel("lock", sdist, "--python", PYTHON)
    _reason(sample, "--locked", source=sdist)
    lock = tomllib.loads((tmp_path / "truewheel.lock").read_text())
    next(part for part in lock["toolchains"] if part["name"] == "frontend")["spec"]["requirements"].append("installer")
    (tmp_path / "truewheel.lock").write_text(tomli_w.dumps(lock))
    assert _reason(sample, "--locked", source=sdist) == "the lock of the toolchain 'frontend' changed"


def test_another_truewheel_is_a_change(sample, monkeypatch):
    _reason(sample)
    monkeypatch.setattr("truewheel.__version__", "99")
    monkeypatch.setattr(reuse, "own_code", reuse.own_code.__wrapped__)
    assert _reason(sample) == "truewheel itself changed"


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("*.whl", lambda content: content[:-1]), ("result", lambda content: content.replace(b"2.17", b"2.18"))],
    ids=["wheel", "verdict"],
)
def test_a_damaged_result_is_built_again(sample, tmp_path, pattern, damage):
    wheel = sample.build(cache=True).wheel
    expected = wheel.read_bytes()
    (stored,) = tmp_path.glob(f"store/v1/results/*/{pattern}")
    stored.write_bytes(damage(stored.read_bytes()))
    assert _reason(sample) == "the stored result is damaged"
    assert wheel.read_bytes() == expected


@pytest.mark.parametrize(
    ("kind", "reason"), [("results", "its stored result is gone"), ("resolutions", "its requirements are not pinned")]
)
def test_what_was_pruned_is_named(sample, tmp_path, kind, reason):
    _reason(sample)
    shutil.rmtree(tmp_path / "store/v1" / kind)
    assert _reason(sample) == reason


def test_an_edit_that_keeps_a_files_size_and_time_is_seen_although_unchanged_files_are_not_read(sample, monkeypatch):
    monkeypatch.setattr(contents, "_NANOSECONDS_TO_SETTLE", 0)
    monkeypatch.setattr(contents, "_file_system", lambda _folder: "ext4")
    before = (path := sample.write("data.txt", "one")).stat()
    assert not sample.build(cache=True).job["cached"]
    read, sha256_of = [], contents.sha256_of
    monkeypatch.setattr(contents, "sha256_of", lambda path: (read.append(os.path.basename(path)), sha256_of(path))[1])
    assert (sample.build(cache=True).job["cached"], read) == (True, [])
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (sample.build(cache=True).job["rebuilt-because"], read) == ("data.txt changed", ["data.txt"])


def test_a_wheel_is_not_filed_under_a_text_that_was_edited_before_it_was_copied(sample, monkeypatch):
    path, restore = sample.write("data.txt", "one"), reuse.StoredResults.restore
    with monkeypatch.context() as patch:
        patch.setattr(reuse.StoredResults, "restore", lambda *args: (restore(*args), path.write_text("two"))[0])
        assert sample.build(cache=True).status == 0
    path.write_text("one")
    assert not sample.build(cache=True).job["cached"]
