"""The store deletes only what it wrote."""

import pytest

from truewheel.errors import MachineError
from truewheel.files import remove_tree
from truewheel.observer import Observer
from truewheel.store import upkeep
from truewheel.store.disk import Store
from truewheel.store.marker import MARKER

OWN = {f"v1/results/{'a' * 24}/log": "x", f"v1/scratch/{'1' * 19}-killed_1/file": "x"}
FOREIGN = ["v1/scratch/notes.txt", "v1/results/table.csv", "v1/logs/2026/training.log", "v1/conda-packages/list.txt"]


def _state(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("file", FOREIGN)
def test_a_folder_of_the_users_is_neither_pruned_nor_used(write, file):
    store = Store(Observer(), write({**OWN, file: "precious"}))
    before = _state(store.top)
    for attempt in (lambda: upkeep.prune(store, 0, dry_run=False), store.sweep, lambda: store.folder("logs")):
        with pytest.raises(MachineError, match="is not a store"):
            attempt()
    assert _state(store.top) == before


def test_a_store_without_a_marker_gets_one_but_not_from_a_dry_run(write):
    store = Store(Observer(), write(OWN))
    before = _state(store.top)
    assert upkeep.prune(store, 0, dry_run=True).removed == [upkeep.Entry("results", "a" * 24)]
    assert _state(store.top) == before
    upkeep.prune(store, 0, dry_run=False)
    assert [path.name for path in store.top.rglob("*") if path.is_file()] == [MARKER]


def test_files_that_stray_into_a_store_stay(write):
    store = Store(Observer(), write({f"v1/{MARKER}": "", **OWN, **dict.fromkeys(FOREIGN[:3], "precious")}))
    upkeep.prune(store, 0, dry_run=False)
    assert [(store.top / file).exists() for file in (*OWN, *FOREIGN[:3])] == [False, False, True, True, True]


@pytest.mark.parametrize("dry_run", [False, True])
def test_pruning_makes_no_store(dry_run):
    upkeep.prune(store := Store(Observer()), 0, dry_run=dry_run)
    assert not store.top.exists()


def test_removing_many_folders_follows_no_link(write, tmp_path):
    tree = write({f"{number}/inner/file": "" for number in range(120)}, "tree")
    outside = write({"folder/kept": ""}, "outside")
    (tree / "7/link").symlink_to(outside)
    remove_tree(tree)
    assert not tree.exists()
    assert (outside / "folder/kept").exists()
