"""Reading and writing locks, and the ones that ship."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest

from truewheel.errors import LockError, SettingsError
from truewheel.files import bundled
from truewheel.locks import model, toolchains
from truewheel.plan.lock import find_lock
from truewheel.pythons import PYTHONS

LOCK = model.ProjectLock(
    version=model.VERSION,
    project="demo",
    resolutions=(
        model.Resolution(
            model.VERSION,
            model.Requirements("3.12", "x86_64", ("a>=1",)),
            (model.PythonPin("a", "a-1!2.0+local-py3-none-any.whl", "a" * 64),),
        ),
    ),
    packages=(
        model.PartLock(
            model.VERSION,
            "system-packages",
            model.Spec(("zlib",)),
            (model.CondaPin("conda-forge", "linux-64", "zlib-ng-2.2-h0_1.conda", "b" * 64, 10),),
        ),
    ),
)


@pytest.fixture
def lock_file(project):
    path = project().folder / "truewheel.lock"
    model.write_record(path, LOCK, "truewheel lock")
    return path


@pytest.fixture
def own_toolchains(tmp_path, monkeypatch):
    """A copy of the shipped toolchains, which the test may edit."""
    folder = shutil.copytree(bundled("toolchains"), tmp_path / "toolchains")
    monkeypatch.setattr(toolchains, "bundled", lambda name: folder)
    toolchains.read_lock.cache_clear()
    yield folder
    toolchains.read_lock.cache_clear()


@pytest.mark.parametrize("name", toolchains.names())
def test_a_shipped_lock_is_current_and_pins_files_without_addresses(name):
    lock = toolchains.read_lock(name)
    assert lock.packages or lock.wheels or lock.spec.recipe
    text = (bundled("toolchains") / f"{name}.lock").read_text()
    assert tomllib.loads(text)["version"] == model.VERSION
    assert not re.search(r"://|localhost|\.(org|com|net|io)\b|= \"/", text)


@pytest.mark.parametrize("python", PYTHONS, ids=str)
def test_each_python_has_a_lock_of_that_very_interpreter(python):
    pins = {
        name: rest for name, *rest in (pin.name_version_build for pin in toolchains.read_lock(python.part).packages)
    }
    version, build = pins["python"]
    assert version.startswith(f"3.{python.minor}.")
    assert build.endswith(f"cp3{python.minor}t") == python.free_threaded


def test_an_edited_spec_makes_its_lock_stale(own_toolchains):
    (own_toolchains / "gcc.toml").write_text('packages = ["gxx_impl_linux-64=9"]')
    with pytest.raises(LockError, match=r"gcc\.lock is stale") as caught:
        toolchains.read_lock("gcc")
    assert caught.value.hint == "run: truewheel toolchain lock gcc"


def test_comments_and_line_ends_do_not(own_toolchains):
    spec = own_toolchains / "gcc.toml"
    spec.write_bytes(b"\xef\xbb\xbf# New words.\r\n" + spec.read_bytes().replace(b"\n", b"\r\n"))
    assert toolchains.read_lock("gcc").name == "gcc"


def test_a_missing_lock_and_an_unknown_toolchain_are_explained(own_toolchains):
    (own_toolchains / "gcc.lock").unlink()
    with pytest.raises(LockError, match="'gcc' has no lock"):
        toolchains.read_lock("gcc")
    with pytest.raises(SettingsError, match="no toolchain 'gcx'") as caught:
        toolchains.read_lock("gcx")
    assert "'gcc'" in caught.value.hint


def test_a_projects_lock_comes_back_as_written(project, lock_file):
    assert find_lock(project(), required=True) == LOCK
    assert LOCK.packages[0].packages[0].name_version_build == ["zlib-ng", "2.2", "h0_1"]


def test_only_locked_insists_on_a_lock(project):
    assert find_lock(project()) is None
    with pytest.raises(LockError, match=r"--locked needs a truewheel\.lock"):
        find_lock(project(), required=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a" * 64, "a" * 63, "is damaged: .*sha256"),
        ('file = "a-', 'file = "../a-', "is damaged: .*file"),
        ('"conda-forge"', '"https://example.invalid/x"', "is damaged: .*channel"),
        ('project = "demo"', 'project = "demo"\nurl = "x"', "is damaged: .*url"),
        (f"version = {model.VERSION}\n", "", "is damaged: .*version"),
        (f"version = {model.VERSION}\n", "version = 99\nnew-key = 1\n", "has format version 99"),
        ('project = "demo"', '<<<<<<< HEAD\nproject = "demo"', "is not valid TOML"),
    ],
)
def test_a_damaged_or_future_lock_is_refused(project, lock_file, old, new, message):
    lock_file.write_text(lock_file.read_text().replace(old, new, 1))
    with pytest.raises(SettingsError, match=rf"truewheel\.lock {message}"):
        find_lock(project())


@pytest.mark.parametrize("glob", ["/etc/*", "lib/../../*"])
def test_a_spec_cannot_delete_outside_its_prefix(glob):
    Path("spec.toml").write_text(f'omit = ["{glob}"]')
    with pytest.raises(LockError, match="omit"):
        model.read_record(Path("spec.toml"), model.Spec)


def test_a_lock_that_an_editor_on_windows_has_saved_reads_the_same(project, lock_file):
    expected = find_lock(project())
    lock_file.write_bytes(b"\xef\xbb\xbf" + lock_file.read_bytes().replace(b"\n", b"\r\n"))
    assert find_lock(project()) == expected
