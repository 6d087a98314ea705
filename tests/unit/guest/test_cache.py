"""What keeps the compiler cache from giving a stale object. The log of each call is written by hand."""

import os
import time
from pathlib import Path

import pytest

from truewheel.guest.wrapper import cache, entries
from truewheel.guest.wrapper.compiler import named_files
from truewheel.guest.wrapper.ninja import largest_first

# Only the root's own programs may take part.
_COMPILER = "/opt/truewheel/gcc/bin/absent"


@pytest.fixture
def call(write, tmp_path):
    write({"a.c": "one", "inc/b.h": "two", "fixed/c.h": "three"}, ".")
    settings = {"folder": f"{tmp_path}/cache", "key": "k", "fixed": [f"{tmp_path}/fixed/"], "tracer": ""}

    def call(*flags, keeps_commands=True, **env):
        argv, record = [_COMPILER, "-c", "a.c", "-o", "a.o", *flags], f"{tmp_path}/record-{time.time_ns()}"
        return cache.Cache(argv, env, settings | {"keeps_commands": keeps_commands}, record)

    return call


def _compile(made, *did, meanwhile=lambda: None, code="object"):
    """Returns why it was not kept."""
    log = made.follow()["TRUEWHEEL_ALL_READS"]
    meanwhile()
    Path("a.o").write_text(code)
    Path(log).write_text("".join(f"{entry}\0" for entry in ("ra.c", "ra.o", "wa.o", "w/tmp/gone.s", *did)))
    refusal = made.keep((b"out", b"warning"))
    Path("a.o").unlink()
    return refusal


@pytest.mark.parametrize(
    ("did", "changed", "cause"),
    [
        ("rinc/b.h", "a.c", "a.c changed"),
        ("rinc/b.h", "inc/b.h", "inc/b.h changed"),
        ("rfirst/b.h", "first/b.h", "first/b.h is new"),
        ("rfirst", "first/other.h", "first is new"),
        ("dinc", "inc/more.h", "inc changed"),
    ],
)
def test_an_object_is_restored_until_something_that_its_compile_looked_for_changes(call, write, did, changed, cause):
    assert call().why_missed() == "it was never built here"
    assert not _compile(call(), did, "rfixed/c.h", "vMAKEFLAGS")
    write({"unread.h": "", "fixed/c.h": "the key stands for this"}, ".")
    assert call(MAKEFLAGS="-j9", UNREAD="1").restore() == (b"out", b"warning")
    assert Path("a.o").read_text() == "object"
    write({changed: "changed"}, ".")
    assert call().restore() is None
    assert call().why_missed().endswith(cause)


def test_a_variable_a_flag_and_the_target_of_a_link_each_count(call):
    os.symlink("inc/b.h", "link.h")
    Path("same.h").write_text("two")
    assert not _compile(call(), "vCPATH", "rlink.h")
    assert (call(CPATH="").restore(), call(CPATH="").why_missed()) == (None, "the variable CPATH changed")
    assert (call("-O1").restore(), call("-O1").why_missed()) == (None, "its flags changed")
    os.remove("link.h")
    os.symlink("same.h", "link.h")
    assert call().restore() is None


@pytest.mark.parametrize(
    ("did", "reason"),
    [
        ("xinc/b.h", "it runs inc/b.h"),
        ("x/", "it cannot be followed"),
        ("r/dev/stdin", "it uses /dev/stdin"),
        ("wa.c", "it overwrites its input"),
        ("winc", "it makes a folder"),
        ("vSOURCE_DATE_EPOCH", "it may depend on the time"),
    ],
)
def test_a_call_that_a_restored_object_would_not_account_for_is_not_kept(call, did, reason):
    assert _compile(call(), did) == reason
    assert call().restore() is None


def test_the_date_of_a_file_counts_only_where_it_may_be_compiled_in(call):
    Path("dated.h").write_text("__TIMESTAMP__")
    assert not _compile(call("-O1")) + _compile(call("-O2"), "rdated.h")
    assert call("-O2").restore()
    os.utime("a.c", (1, 1))
    assert (bool(call("-O1").restore()), bool(call("-O2").restore())) == (True, False)


def test_a_call_whose_header_changed_while_it_ran_is_not_kept(call):
    def edit():
        time.sleep(0.02)
        Path("inc/b.h").write_text("later")

    assert _compile(call(), "rinc/b.h", meanwhile=edit) == "inc/b.h changed meanwhile"


@pytest.mark.parametrize("flags", ["-march=native", "-fplugin=a.so", "-Wl,-plugin,a.so", "-arch native", "-x c -"])
def test_nor_one_that_asks_the_machine_loads_code_or_reads_a_pipe(flags):
    assert cache.is_cacheable(["gcc", "-c", "native.c", "-DWHAT=alternative"])
    assert not cache.is_cacheable(["gcc", "-c", "a.c", *flags.split()])


@pytest.mark.parametrize(
    ("keeps_commands", "size", "is_stored"), [(True, 5000, True), (False, 5000, False), (True, 900, False)]
)
def test_a_command_is_stored_only_without_secrets_and_for_an_object_worth_lending(
    call, tmp_path, keeps_commands, size, is_stored
):
    assert not _compile(call("-DTOKEN=hunter2", keeps_commands=keeps_commands), code="x" * size)
    (path,) = tmp_path.glob("cache/units/*/*/*")
    assert ("hunter2" in repr(entries.Entry(str(path)).notes)) == is_stored


@pytest.mark.parametrize(
    "pragma", ["pack(push, PACK)", "unroll N", "clang loop unroll_count(N)", "omp for collapse(N)"]
)
def test_an_object_is_not_lent_to_a_command_whose_macros_a_pragma_may_use(pragma):
    plain = b'#pragma once\n#pragma  GCC diagnostic push\n#pragma GCC target("avx2")\n#pragma pack(push, 1)\nint a;\n'
    assert not cache.hides_macros(plain)
    assert cache.hides_macros(plain + f" #pragma {pragma}\n".encode())


def test_the_entries_that_were_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "_BYTES_IN_SHARD", 25)
    monkeypatch.setattr(os, "urandom", lambda _count: b"\xa0")
    (shelf := tmp_path / "units/a/shelf").mkdir(parents=True)
    for age in range(4):
        (shelf / str(age)).write_bytes(bytes(10))
        os.utime(shelf / str(age), (9 - age, 9 - age))
    entries.trim(str(tmp_path))
    assert sorted(os.listdir(shelf)) == ["0", "1"]


def test_files_that_flags_name_are_found(write):
    write(dict.fromkeys(("a.c", "a.o", "a.d", "list", "more.s"), ""), ".")
    argv = ["gcc", "-c", "a.c", "-o", "a.o", "-MF", "a.d", "-fprofile-list=list", "-Wa,more.s"]
    assert named_files(argv) == ["a.c", "list", "more.s"]


def test_ninja_is_given_the_largest_sources_first_and_nothing_else_moves(write):
    write({"small.c": "1", "large.cpp": "1234", "middle.c": "12", "later.c": "123456"}, ".")
    small, large = "build s.o: cc small.c || gen.h\n ARGS = -a $\n-b\n", "build l.o: cxx large.cpp\n ARGS = -l\n"
    middle, link = "build m.o: cc middle.c\n", "\n# The module\nbuild x.so: link s.o l.o\n"
    rest = "build g.o: cc generated.c\nFLAGS = other\nbuild z.o: cc later.c\n"
    ordered = largest_first(f"rule cc\n command = cc\n{small}{middle}{link}{large}{rest}".encode(), ".")
    assert ordered.decode() == f"rule cc\n command = cc\n{large}{middle}{link}{small}{rest}"
