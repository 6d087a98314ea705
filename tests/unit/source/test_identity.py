"""Which folders count as one project, and so share a compiler cache and resolutions."""

import shutil

from truewheel.source.project import open_project


def _identity(source):
    return open_project(source, source.parent / f"unpacked-{source.name}").identity


def test_a_namesake_is_another_project(project):
    assert project(folder="mine").identity == project(folder="mine").identity != project(folder="theirs").identity


def test_a_clone_is_the_same_project_and_a_clone_of_a_fork_is_not(project, commit, git, tmp_path):
    mine = commit(project(folder="mine").folder)
    git(tmp_path, "clone", "-q", mine, "clone")
    git(tmp_path, "clone", "-q", "--bare", mine, "fork.git")
    git(tmp_path, "clone", "-q", tmp_path / "fork.git", "theirs")
    assert _identity(mine) == _identity(tmp_path / "clone") != _identity(tmp_path / "theirs")


def test_the_token_of_a_ci_job_does_not_count(project, commit, git):
    folders = [commit(project(folder=name).folder) for name in ("one", "two")]
    for folder in folders:
        git(folder, "remote", "add", "origin", f"https://job:{folder.name}@example.invalid/demo.git")
    assert _identity(folders[0]) == _identity(folders[1])


def test_namesakes_in_one_repository_differ(project, commit, git, tmp_path):
    folders = [project(folder=f"top/{name}").folder for name in ("one", "two")]
    git(commit(tmp_path / "top"), "remote", "add", "origin", "https://example.invalid/demo.git")
    assert _identity(folders[0]) != _identity(folders[1])


def test_an_sdist_is_known_by_its_bytes(project, tmp_path):
    project()
    first = tmp_path / shutil.make_archive("first", "gztar", tmp_path, "demo")
    moved = tmp_path / shutil.copy(first, "moved.tar.gz")
    project(files={"more.c": ""})
    other = tmp_path / shutil.make_archive("other", "gztar", tmp_path, "demo")
    assert _identity(first) == _identity(moved) != _identity(other)
