"""From a checkout to an sdist: commits, tags, versions and locks."""

import json
import os
import shutil
import tarfile

import pytest

from support import machine
from support.command import PYTHON, truewheel
from support.index import Index
from support.marks import slow
from support.project import Project, module


def _refused(project, *flags, status=2, **options):
    refusal = project.release(*flags, **options).refusal(status)
    assert not project.out.exists()
    assert not list(project.out.parent.glob(".*partial"))
    return refusal


def _manifest(made):
    assert made.status == 0, made.output
    return json.loads((made.out / "manifest.json").read_bytes())


def test_what_is_not_committed_is_refused(project):
    assert "not committed to git" in _refused(project)
    project.make_releasable()
    project.write("native.c", module("8"))
    project.write("new é.py", "")
    refusal = _refused(project)
    assert "uncommitted changes" in refusal
    assert "M native.c" in refusal
    assert "?? new é.py" in refusal
    assert "uncommitted" in _refused(project, "--nightly", "--dry-run")


def test_a_store_within_the_checkout_is_no_change(project):
    project.make_releasable()
    project.write(".cache/truewheel/v1/locks/any", "")
    made = project.release("--dry-run", env={"TRUEWHEEL_CACHE": project.folder / ".cache/truewheel"})
    assert made.status == 0, made.output


def test_what_git_status_does_not_see_is_refused(project, tmp_path):
    project.make_releasable()
    project.git("update-index", "--assume-unchanged", "native.c")
    assert "native.c" in _refused(project)
    project.git("update-index", "--no-assume-unchanged", "native.c")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    (project.folder / "vendor").mkdir()
    project.git("commit", "-qm", "Change")
    assert "vendor is not checked out" in _refused(project)


def test_a_shallow_clone_may_not_make_up_a_version(project, tmp_path):
    _from_git(project)
    project.make_releasable(tag=None)
    project.git("clone", "-q", "--depth=1", project.folder.as_uri(), tmp_path / "shallow")
    assert "git fetch --unshallow" in project.release("--nightly", source=tmp_path / "shallow").output
    assert not project.out.exists()


@pytest.mark.slow
def test_the_checkout_cannot_lend_the_tests_a_module_that_the_wheel_lacks(project):
    project.write("helper.py", "")
    project.write("sample/__init__.py", "import helper")
    project.settings(test_command="PYTHONPATH={project} python -c 'import sample'")
    project.make_releasable()
    assert "No module named 'helper'" in _refused(project, status=1)


def test_a_tag_must_agree_with_the_version(project):
    project.make_releasable("v2.1")
    assert "the tag v2.1 disagrees with the project's version, 2.0" in _refused(project)
    project.git("tag", "sample-2.0")
    project.write("later.txt", "")
    project.commit("unrelated-3.0")
    assert "the tag sample-2.0 is on another commit" in _refused(project)


def test_a_folder_that_holds_anything_stays_as_it_is(project, dist):
    project.make_releasable()
    before = (dist / "SHA256SUMS").read_bytes()
    assert "holds a release already" in truewheel("release", project.folder, "--out", dist).refusal(2)
    assert "holds a release" in truewheel("build", project.folder, "--out", dist).output
    assert (dist / "SHA256SUMS").read_bytes() == before
    assert truewheel("verify", dist).status == 0


@pytest.mark.slow
def test_the_sdist_is_the_same_from_any_clone_and_holds_nothing_of_hooks_or_builds(project, tmp_path):
    project.write("MANIFEST.in", "global-include *.txt\ngraft wheelhouse")
    project.write(".gitignore", "ignored.txt")
    project.write("ignored.txt", "")
    project.write("wheelhouse/.gitkeep", "")
    project.settings(before_build="touch hooked.txt")
    project.make_releasable()
    assert truewheel("build", "--sandbox", machine.quickest_sandbox(), cwd=project.folder).status == 0
    assert _manifest(project.release())["tag"] == "v2.0"
    first = (project.out / "sample-2.0.tar.gz").read_bytes()
    with tarfile.open(project.out / "sample-2.0.tar.gz") as sdist:
        assert not [name for name in sdist.getnames() if "ignored" in name or "hooked" in name]
        assert [name for name in sdist.getnames() if "wheelhouse/" in name] == ["sample-2.0/wheelhouse/.gitkeep"]
        assert {(it.mtime, it.uid, it.uname) for it in sdist} == {(1577836800, 0, "")}

    project.git("clone", "-q", ".", tmp_path / "clone")
    (tmp_path / "clone/native.c").chmod(0o600)
    assert project.release(source=tmp_path / "clone").status == 0
    assert (project.out / "sample-2.0.tar.gz").read_bytes() == first


@pytest.mark.slow
def test_a_file_that_the_sdist_lacks_is_caught(project):
    project.write("include/number.h", "#define NUMBER 7")
    project.write("native.c", module("NUMBER", prelude='#include "include/number.h"'))
    project.make_releasable()
    assert "include/number.h is in the checkout but missing from the sdist" in _refused(project, status=1)


@pytest.mark.slow
def test_a_given_sdist_is_released_as_it_is(project, dist):
    manifest = _manifest(project.release(source=dist / "sample-2.0.tar.gz"))
    assert (manifest["commit"], manifest["tag"]) == ("", "")
    assert (project.out / manifest["sdist"]).read_bytes() == (dist / "sample-2.0.tar.gz").read_bytes()
    assert "has none" in _refused(project, "--nightly", source=dist / "sample-2.0.tar.gz")


@pytest.mark.parametrize("name", ["sample-3.0.tar.gz", "other-2.0.tar.gz", "sample-2.0 (1).tar.gz"])
def test_a_given_sdist_must_be_named_for_what_it_holds(project, dist, name):
    renamed = (dist / "sample-2.0.tar.gz").rename(dist / name)
    made = project.release(source=renamed)
    assert "fails the gate metadata" in made.refusal(1)
    assert "name it sample-2.0.tar.gz" in made.output


@pytest.mark.slow
def test_a_policy_at_the_top_names_a_package_below_whose_tests_are_not_in_its_sdist(project, tmp_path):
    inner = Project(project.folder / "packages/inner", project.out)
    inner.write("LICENSE", "Do as you please.")
    inner.write("checks/run.py", "import sample; assert sample.answer() == 7")
    inner.settings(test_command="python {package}/checks/run.py", before_build="true")
    project.write("release/policy.toml", 'source = "packages/inner"\ntag-prefix = "inner/"\nrequire-tests = true')
    inner.write("release/other-tool.toml", "[tool.other]")
    project.commit("v9")
    project.git("tag", "inner/2.0")
    manifest = _manifest(project.release())
    assert manifest["tag"] == "inner/2.0"
    assert manifest["builds"][0]["tests"] == {PYTHON: "passed on glibc 2.17"}
    with tarfile.open(project.out / manifest["sdist"]) as sdist:
        assert not [name for name in sdist.getnames() if "checks" in name]


def _static(project):
    pass


def _from_an_attribute(project):
    project.write("sample/version.py", "VERSION = '2.0'")
    project.pyproject["project"] = {"name": "sample", "dynamic": ["version"]}
    project.settings("setuptools", dynamic={"version": {"attr": "sample.version.VERSION"}})


def _from_setup_py(project):
    (project.folder / "pyproject.toml").unlink()
    project.setup(more="name='sample', version='2.0.dev0'")
    script = (project.folder / "setup.py").read_text()
    project.write("setup.py", f'"""Sample."""\nfrom __future__ import annotations\n{script}')


def _from_git_by_setup_py(project):
    del project.pyproject["project"]
    project.pyproject["build-system"]["requires"].append("setuptools-scm")
    project.save()
    project.setup(more="name='sample', use_scm_version=True")
    project.commit("v2.0.dev0")


def _from_git(project):
    project.pyproject["build-system"]["requires"].append("setuptools-scm")
    project.pyproject["project"] = {"name": "sample", "dynamic": ["version"]}
    project.settings("setuptools_scm")
    project.commit("v2.0.dev0")


@pytest.mark.parametrize(
    "versioned", [_static, *slow(_from_git, _from_an_attribute, _from_setup_py, _from_git_by_setup_py)]
)
def test_a_nightly_takes_the_commits_date_in_utc(project, versioned, monkeypatch):
    versioned(project)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2024-03-04T23:30:00-02:00")
    project.make_releasable(tag=None)
    made = project.release("--nightly")
    assert _manifest(made)["sdist"] == "sample-2.0.dev20240305.tar.gz"
    assert made.wheel.name.startswith("sample-2.0.dev20240305-")
    assert project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_the_projects_lock_decides_and_the_release_pins_what_builds_an_sdist_requirement(project, tmp_path):
    index, name = Index(tmp_path / "index"), f"truewheel_test_{os.urandom(6).hex()}"
    index.wheel(f"{name}_tool", "1.0")
    files = {
        "pyproject.toml": f'[build-system]\nrequires = ["setuptools", "{name}_tool"]',
        "setup.py": f"import setuptools; setuptools.setup(name='{name}', version='1.0')",
    }
    index.sdist(name, "1.0", files)
    project.settings(build_requires=[name])
    assert project.build(env=index.variables).wheel
    project.make_releasable()
    assert project.release(env=index.variables).status == 0
    assert f"{name}_tool-1.0" in (project.out / "truewheel.lock").read_text()

    assert "truewheel lock" in _refused(project, "--locked", env=index.variables)
    where = ["--python", PYTHON, "--sandbox", machine.quickest_sandbox()]
    assert truewheel("lock", project.folder, *where, env=index.variables).status == 0
    project.git("tag", "-d", "v2.0")
    project.commit("v2.0")
    shutil.copy(index.folder / f"{name}-1.0.tar.gz", index.folder / f"{name}-2.0.tar.gz")
    assert project.release("--locked", "--refresh", env=index.variables).status == 0
    assert f"{name}-1.0.tar.gz" in (project.out / "truewheel.lock").read_text()


@pytest.mark.slow
def test_a_release_and_its_rebuild_remake_a_file_whose_input_was_committed_later(project):
    project.commit_generated_header()
    project.write("value.txt", "2\n")
    project.make_releasable()
    made = project.release()
    assert (made.evaluate(), _manifest(made)["builds"][0]["outdated"]) == (2, ["value.h"])
    assert "1 of 1 wheel" in truewheel("verify", project.out, "--rebuild", "--sandbox", project.sandbox).output
