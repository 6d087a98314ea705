"""What the copy of a folder holds, without git's help."""

import os
from pathlib import Path

import pytest

from truewheel.guest.protocol import EPOCH
from truewheel.observer import Observer

SOURCES = {"setup.py": "", "src/core.c": "", "pkg/__init__.py": ""}


def archive_of(name):
    return b"!<arch>\n" + f"{name}/".ljust(16).encode() + b"0           0     0     644     0         `\n"


@pytest.mark.parametrize(
    "stale",
    [
        {"build/lib.linux-x86_64-cpython-312/pkg/gone.py": "", "build/temp.linux-x86_64-3.9/a.d": ""},
        {"build/lib.macosx-14.0-arm64-cpython-313/a.py": "", "build/lib.win-amd64-cpython-312/a.py": ""},
        {"build/lib/pkg/gone.py": "", "build/bdist.linux-x86_64/x": ""},
        {"out/CMakeCache.txt": "", "out/generated.h": ""},
        {"CMakeCache.txt": "", "CMakeFiles/a.txt": ""},
        {"builddir/meson-private/coredata.dat": "", "builddir/config.h": ""},
        {"env/pyvenv.cfg": "", "env/lib/site.py": ""},
        {"target/CACHEDIR.TAG": "", "target/release/x": ""},
        {"pkg/_core.cpython-311-x86_64-linux-gnu.so": "", "pkg/_core.abi3.so": "", "pkg/_core.pyd": ""},
        {"pkg/_plain.so": b"\x7fELF\0PyInit__plain\0"},
        {"pkg/__pycache__/a.cpython-312.pyc": "", "demo.egg-info/SOURCES.txt": ""},
        {"src/core.o": "", "libcore.so": "", "libhelpers.a": archive_of("core.o")},
    ],
    ids=lambda files: next(iter(files)),
)
def test_build_output_stays_out(write, snapshot, stale):
    taken = snapshot(write(SOURCES | stale))
    assert taken.files == set(SOURCES)
    assert set(taken.left_out.values()) == {"build output"}


@pytest.mark.parametrize(
    "sources",
    [
        {"build/helper.c": "", "build/lib/table.h": "", "dist/notes.txt": "", "target/spec.json": ""},
        {"build/lib/table.h": "", "build/make.py": ""},
        {"vendor/libblob.so": b"\x7fELF", "vendor/blob.o": "", "vendor/libblob.a": archive_of("blob.o")},
        {"vendor/lib.windows/x.h": "", "data/temp.winter/x.csv": ""},
        {"data/core.o/x.txt": "", "docs/1.a/x.txt": "", "core.so/x.txt": ""},
        {"PKG-INFO": "", "src/demo.egg-info/SOURCES.txt": ""},
        {"a b/\u00e9t\u00e9 [1].c": "", "-rf": "", "line\nbreak": "", os.fsdecode(b"caf\xe9.h"): "", ".hidden": ""},
    ],
    ids=lambda files: next(iter(files)),
)
def test_sources_that_resemble_it_are_kept(write, snapshot, sources):
    taken = snapshot(write(SOURCES | sources))
    assert (taken.files, taken.left_out) == ({*SOURCES, *sources}, {})


def test_the_objects_of_other_languages_stay_out(write, snapshot):
    kept = {"solve.F90": "", "kernel.cu": ""}
    assert snapshot(write(SOURCES | kept | {"solve.o": "", "kernel.o": ""})).files == {*SOURCES, *kept}


def test_a_build_folder_of_sources_loses_only_its_output(write, snapshot):
    kept = {"build/lib/table.h": "", "lib/CMakeLists.txt": ""}
    stale = {"build/lib.linux-x86_64-3.12/a.py": "", "build/bdist.linux-x86_64/x": "", "lib/CMakeCache.txt": ""}
    assert snapshot(write(SOURCES | kept | stale)).files == {*SOURCES, *kept}


@pytest.mark.parametrize("pattern", ["src/core.o", "./src/", "src/*.o", "**/*.o", "src/**.o", ".", "src/**"])
def test_include_ignored_brings_a_file_back(write, snapshot, pattern):
    assert "src/core.o" in snapshot(write(SOURCES | {"src/core.o": ""}), include=[pattern]).files


def test_include_ignored_takes_a_name_with_brackets_literally_too(write, snapshot):
    folder = write(SOURCES | {"a[1]/core.o": ""})
    assert "a[1]/core.o" in snapshot(folder, include=["a[1]"]).files


def test_the_store_and_the_output_stay_out(write, snapshot):
    folder = write(SOURCES | {"cache/x": "", "out/a-1-py3-none-any.whl": "", "out/notes": ""})
    taken = snapshot(folder, never=[Path("demo/cache"), Path("demo/out")])
    assert taken.files == set(SOURCES)
    assert taken.left_out == {"cache": "written by truewheel", "out": "written by truewheel"}


def test_links_stay_links_and_are_never_followed(write, snapshot, monkeypatch):
    monkeypatch.setattr(Observer, "note", (notes := []).append)
    folder, outside = write(SOURCES), write({"secret": ""}, "outside")
    links = {"dangling.so": "nowhere", "loop.a": "loop.a", "up": ".", "host": str(outside), "alias.c": "src/core.c"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "pkg/absolute.c").symlink_to(folder / "src/core.c")
    copy = snapshot(folder).folder
    assert {name: os.readlink(copy / name) for name in links} == links
    assert os.readlink(copy / "pkg/absolute.c") == "../src/core.c"
    assert [note.rpartition(": ")[2] for note in notes] == ["host"]


def test_a_pipe_is_left_out_rather_than_read(write, snapshot):
    folder = write(SOURCES)
    os.mkfifo(folder / "pipe.so")
    assert snapshot(folder).left_out == {"pipe.so": "not a regular file"}


def test_modes_and_times_do_not_depend_on_the_machine(write, snapshot):
    folder = write(SOURCES)
    for name, mode in {"setup.py": 0o700, "src/core.c": 0o400, "pkg": 0o2775}.items():
        (folder / name).chmod(mode)
    (folder / "empty").mkdir()
    copy = snapshot(folder).folder
    expected = {"setup.py": 0o755, "src/core.c": 0o644, "pkg": 0o755, "empty": 0o755, ".": 0o755}
    assert {name: (copy / name).stat().st_mode & 0o7777 for name in expected} == expected
    assert {path.stat().st_mtime for path in (copy, *copy.rglob("*"))} == {EPOCH}
