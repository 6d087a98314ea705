"""The times of a copy follow from its content and its commit."""

import os
import shutil

import pytest

from truewheel.guest.protocol import EPOCH


@pytest.fixture
def times(snapshot):
    def times(folder):
        taken = snapshot(folder)
        found = {name: (taken.folder / name).stat().st_mtime - EPOCH for name in taken.files}
        shutil.rmtree(taken.folder)
        return found

    return times


def test_what_differs_from_the_commit_is_newer_whatever_its_real_time(write, commit, git, times):
    folder = commit(write(dict.fromkeys(["setup.py", "edited", "staged", "touched"], "old")))
    write(dict.fromkeys(["edited", "staged", "sub/new"], "new") | {"touched": "old"})
    git(folder, "add", "staged")
    os.utime(folder / "edited", (1, 1))
    assert {name for name, time in times(folder).items() if time} == {"edited", "staged", "sub/new"}
    assert not any(times(commit(folder)).values())


def test_an_edited_input_is_newer_than_an_output_that_was_made_from_an_earlier_edit(write, commit, times):
    commit(write({"setup.py": ""}))
    found = times(write(dict.fromkeys(["table.txt", "table.py", "table.h"], "new")))
    assert found["setup.py"] < found["table.h"] < found["table.py"] < found["table.txt"]


def test_an_edit_within_a_submodule_counts(write, commit, git, times):
    folder = commit(write({"setup.py": ""}))
    git(folder, "submodule", "-q", "add", commit(write({"input": "", "output": ""}, "library")), "vendor")
    commit(folder)
    assert {name for name, time in times(write({"vendor/input": "new"})).items() if time} == {"vendor/input"}
