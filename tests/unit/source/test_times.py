"""The times of a copy tell make what to remake."""

import os
import shutil

import pytest

from truewheel.guest.protocol import EPOCH
from truewheel.observer import Observer
from truewheel.source.project import open_project
from truewheel.source.snapshot import Survey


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


_RULES = {
    "plain": "sub/out.h: in.txt\n\tcp $< $@\n",
    "from Windows": "\ufeffsub/out.h : other \\\r\n  in.txt # why\r\n\tcp $< $@\r\n",
    "variables": "TO = sub\nOUT := $(TO)/out.h\nIN = other\nIN += in.txt\n${OUT} second &: $(IN) | sub ; A=1 make it\n",
    "wildcard": "./sub/out.h:: $(wildcard *.txt)\n",
    "pattern": "sub/ou%.h: in.tx%\n",
    "static pattern": "$(ALL): sub/%.h: in.txt\n",
}


@pytest.mark.parametrize("rule", _RULES.values(), ids=_RULES)
def test_a_generated_file_is_older_than_an_input_that_was_committed_later(write, commit, times, rule):
    folder = commit(write({"setup.py": "", "Makefile": rule.encode(), "in.txt": "1", "other": "", "sub/out.h": "1"}))
    os.utime(folder / "sub/out.h", (1, 1))
    assert not any(times(folder).values())
    found = times(commit(write({"in.txt": "2"})))
    assert {name: time < 0 for name, time in found.items() if time} == {"sub/out.h": True}
    assert not any(times(commit(write({"sub/out.h": "2"}))).values())


def test_a_pattern_pairs_files_of_one_stem_and_a_recipe_or_an_order_pairs_none(write, commit, times):
    rules = b"%.c: %.y\n%: a.y\n%.c: %.absent a.y\nsetup.py: | a.y\n\techo b.c: a.y\n# b.c: a.y\n"
    commit(write({"setup.py": "", "sub/Makefile": rules} | {f"sub/{it}": "" for it in ("a.c", "a.y", "b.c", "b.y")}))
    assert {name for name, time in times(commit(write({"sub/a.y": "new"}))).items() if time} == {"sub/a.c"}


@pytest.mark.parametrize("in_git", [False, True])
def test_files_without_a_commit_are_compared_by_their_own_times(write, commit, times, in_git):
    folder = write({"setup.py": "", "Makefile": "out.txt: in.txt\n"})
    write({"in.txt": "", "out.txt": ""}, (commit(folder) if in_git else folder).name)
    for seconds, is_outdated in ((-50, False), (1, False), (50, True)):
        os.utime(folder / "out.txt", (100, 100))
        os.utime(folder / "in.txt", (100 + seconds, 100 + seconds))
        found = times(folder)
        assert (found["out.txt"] < found["in.txt"]) == is_outdated


def test_a_touch_that_outdates_a_file_is_a_change(write, tmp_path):
    def described():
        return Survey(open_project(folder, tmp_path / "unused"), observer=Observer()).describe()

    folder = write({"setup.py": "", "Makefile": "out: in\n", "in": "", "out": ""})
    before = described()
    os.utime(folder / "setup.py", (1, 1))
    assert described() == before
    os.utime(folder / "out", (1, 1))
    assert described().keys() - before.keys() == {"the age of out"}
