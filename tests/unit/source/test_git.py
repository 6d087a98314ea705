"""The copy of a checkout gives git's answers, with none of the checkout's paths or settings."""

import os

import pytest

from truewheel.source.project import open_project

FILES = {"setup.py": "", "core.c": "1\n", ".gitignore": "*.log\n/generated/\nbuild/\n"}


@pytest.fixture
def checkout(write, commit):
    return commit(write(FILES), tag="v1.2.3")


@pytest.fixture
def ask_copy(git):
    """Runs git in a copy, with the object folders of the host standing in for those of the sandbox."""

    def ask_copy(taken, *args, within="."):
        for path in taken.folder.rglob("alternates"):
            path.write_text("".join(f"{taken.git_objects.get(at, at)}\n" for at in path.read_text().splitlines()))
        return git(taken.folder / within, *args)

    return ask_copy


@pytest.fixture
def describe(snapshot, ask_copy):
    return lambda folder, **options: ask_copy(snapshot(folder, **options), "describe", "--dirty")


def test_a_clean_tag(checkout, describe):
    assert describe(checkout) == "v1.2.3"


def test_commits_after_the_tag_and_an_edit(checkout, describe, commit, git):
    head = git(commit(commit(checkout)), "rev-parse", "HEAD")
    git(checkout, "config", "core.abbrev", "12")
    (checkout / "core.c").write_text("2\n")
    assert describe(checkout) == f"v1.2.3-2-g{head[:7]}-dirty"


def test_a_deleted_file_is_absent_and_makes_the_version_dirty(checkout, snapshot, ask_copy):
    (checkout / "core.c").unlink()
    assert ask_copy(snapshot(checkout), "status", "--porcelain") == "D core.c"


def test_a_worktree_on_a_detached_head(checkout, describe, commit, git, tmp_path):
    git(commit(checkout, tag="v2"), "worktree", "add", "-q", "--detach", tmp_path / "old tree", "v1.2.3")
    assert describe(tmp_path / "old tree") == "v1.2.3"


def test_a_shallow_clone(checkout, snapshot, ask_copy, commit, git, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", commit(checkout, tag="v2").as_uri(), "shallow")
    taken = snapshot(tmp_path / "shallow")
    assert ask_copy(taken, "describe", "--dirty") == "v2"
    assert ask_copy(taken, "rev-list", "--count", "HEAD") == "1"


def test_a_clone_that_borrows_its_objects(checkout, snapshot, ask_copy, git, tmp_path):
    git(tmp_path, "clone", "-q", "--shared", checkout, "borrower")
    taken = snapshot(tmp_path / "borrower")
    assert checkout / ".git/objects" in taken.git_objects.values()
    assert ask_copy(taken, "describe", "--dirty") == "v1.2.3"


def test_a_sparse_checkout_is_clean(write, commit, describe, git):
    folder = commit(write(FILES | {"docs/big.txt": ""}), tag="v1")
    git(folder, "sparse-checkout", "set", "src")
    assert describe(folder) == "v1"


def test_a_checkout_with_windows_line_ends_is_clean(checkout, describe, git, tmp_path):
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", checkout, "windows")
    assert (tmp_path / "windows/core.c").read_bytes() == b"1\r\n"
    assert describe(tmp_path / "windows") == "v1.2.3"


@pytest.mark.parametrize(("edit", "version"), [("", "v2"), ("other data\n", "v2-dirty")])
def test_a_filtered_file_is_clean_unless_edited_and_no_filter_runs(checkout, describe, git, tmp_path, edit, version):
    git(checkout, "config", "filter.upper.clean", f"touch {tmp_path}/ran; tr a-z A-Z")
    (checkout / ".gitattributes").write_text("*.dat filter=upper\n")
    (checkout / "table.dat").write_text("data\n")
    git(checkout, "add", ".")
    git(checkout, "commit", "-qm", "Add data")
    git(checkout, "tag", "-am", "Two", "v2")
    (tmp_path / "ran").unlink()
    if edit:
        (checkout / "table.dat").write_text(edit)
    assert describe(checkout) == version
    assert not (tmp_path / "ran").exists()


def test_an_absolute_link_into_the_checkout_is_clean(write, commit, describe):
    ((folder := write(FILES)) / "link.c").symlink_to(folder / "core.c")
    assert describe(commit(folder, tag="v1")) == "v1"


def test_awkward_names_are_clean(write, commit, describe):
    names = ["a b.c", "\u00e9t\u00e9.c", "tab\there", "line\nbreak", '"quoted"', "-n", "*", os.fsdecode(b"caf\xe9")]
    assert describe(commit(write(FILES | dict.fromkeys(names, ""), "d'\u00e9t\u00e9 [2]"), tag="v1")) == "v1"


def test_a_repository_without_commits(write, snapshot, ask_copy, git):
    git(folder := write(FILES | {"a.log": ""}), "init", "-q", "-b", "first")
    taken = snapshot(folder)
    assert (taken.files, ask_copy(taken, "branch", "--show-current")) == (set(FILES), "first")


def test_a_submodule_has_its_own_history_and_ignore_rules(checkout, write, commit, git, snapshot, ask_copy):
    library = commit(write({"lib.c": "", ".gitignore": "*.tmp"}, "library"), tag="v9")
    for name in ("vendor/lib", "vendor/absent"):
        git(checkout, "submodule", "add", "-q", library, name)
    git(commit(checkout, tag="v2"), "submodule", "deinit", "-q", "vendor/absent")
    write({"vendor/lib/x.tmp": ""})
    taken = snapshot(checkout)
    assert taken.files == {*FILES, ".gitmodules", "vendor/lib/lib.c", "vendor/lib/.gitignore"}
    assert ask_copy(taken, "describe", "--dirty") == "v2"
    assert ask_copy(taken, "describe", "--dirty", within="vendor/lib") == "v9"


def test_ignored_files_stay_out_and_new_ones_come_in(checkout, write, snapshot):
    write({"new/new.c": "", "new/a.log": "", "generated/deep/table.h": "", "new/old.abi3.so": ""})
    taken = snapshot(checkout)
    assert taken.files == {*FILES, "new/new.c"}
    assert taken.left_out == {
        "generated": "ignored by git",
        "new/a.log": "ignored by git",
        "new/old.abi3.so": "build output",
    }


def test_include_ignored_brings_in_only_what_it_names(checkout, write, snapshot):
    write({"generated/table.h": "", "generated/junk.txt": ""})
    assert snapshot(checkout, include=["generated/*.h"]).files == {*FILES, "generated/table.h"}


def test_what_git_tracks_is_source_whatever_it_looks_like(checkout, write, commit, git, snapshot):
    tracked = {"build/helper.c": "", "core.o": "", "data/x.abi3.so": "", "vendor/lib.linux-x86_64/libv.a": ""}
    git(write(tracked | {"build/junk.txt": ""}), "add", "-f", *tracked)
    assert snapshot(commit(checkout)).files == {*FILES, *tracked}


def test_committed_output_stays_out_without_making_the_version_dirty(write, commit, snapshot, ask_copy):
    output = {"build/lib.linux-x86_64-3.12/old.py": ""}
    folder = commit(write({"setup.py": ""} | output), tag="v1")
    taken = snapshot(folder)
    assert (taken.files, ask_copy(taken, "describe", "--dirty")) == ({"setup.py"}, "v1")


def test_a_package_in_a_subfolder_gets_the_files_around_it(write, commit, snapshot, ask_copy):
    top = commit(write({"python/setup.py": "", "lib/core.c": ""}), tag="v1")
    write({"python/new.c": "", "lib/new.c": "", ".gitignore": ".*", ".secret": ""})
    taken = snapshot(top / "python")
    assert taken.files == {"python/setup.py", "python/new.c", "lib/core.c", "lib/new.c"}
    assert ask_copy(taken, "describe", "--dirty", within="python") == "v1"


@pytest.mark.parametrize("folder", ["generated/other", "other"])
def test_a_project_that_merely_lies_in_a_checkout_takes_nothing_from_it(checkout, write, snapshot, folder):
    taken = snapshot(write({"setup.py": "", "a.c": ""}, f"demo/{folder}"))
    assert (taken.files, taken.git_objects) == ({"setup.py", "a.c"}, {})
    assert not (taken.folder / ".git").exists()


def test_no_credential_hook_or_host_path_is_copied_and_no_program_of_the_checkout_runs(
    checkout, git, snapshot, tmp_path
):
    git(checkout, "remote", "add", "origin", "https://user:swordfish@example.invalid/demo")
    git(checkout, "config", "core.fsmonitor", f"touch {tmp_path}/ran #")
    copy = snapshot(checkout).folder / ".git"
    content = b"".join(path.read_bytes() for path in copy.rglob("*") if path.is_file())
    assert b"swordfish" not in content
    assert os.fsencode(tmp_path) not in content
    assert not (copy / "hooks").exists()
    assert not (tmp_path / "ran").exists()


def test_the_variables_of_a_calling_git_hook_redirect_nothing(checkout, write, commit, snapshot, monkeypatch):
    other = commit(write({"x": ""}, "other")) / ".git"
    before = {path: path.read_bytes() for path in (other / "index", other / "config")}
    for name, path in {"GIT_DIR": other, "GIT_INDEX_FILE": other / "index", "GIT_CONFIG": other / "config"}.items():
        monkeypatch.setenv(name, str(path))
    assert list(snapshot(checkout).git_objects.values()) == [checkout / ".git/objects"]
    assert {path: path.read_bytes() for path in before} == before


def test_a_git_file_that_points_nowhere_leaves_a_plain_folder(write, tmp_path):
    project = open_project(write({"setup.py": "", ".git": "gitdir: ../gone"}), tmp_path / "unpacked")
    assert (project.git_root, project.follows_git) == (None, False)


def test_a_submodule_that_is_not_checked_out_is_on_record(write, commit, git, snapshot):
    folder = commit(write({"setup.py": ""}))
    git(folder, "submodule", "-q", "add", commit(write({"word.h": ""}, "library")), "vendor")
    git(commit(folder), "submodule", "-q", "deinit", "vendor")
    assert snapshot(folder).left_out == {"vendor": "a submodule that is not checked out"}
