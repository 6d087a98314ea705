"""The command that the compiler wrapper runs."""

import fcntl
import subprocess
import sys

import pytest

from truewheel.guest.wrapper.compiler import command, expanded, with_allocator, within_limits
from truewheel.languages.wrapper import wrapper_settings


@pytest.fixture
def wrap(plan):
    def wrap(line, configs=(), pyproject=""):
        program, *args = line.split()
        return command(program, args, wrapper_settings(plan(pyproject, configs=configs)))

    return wrap


MARKED = '[tool.truewheel]\ncflags = "-DFOR_C"\ncxxflags = "-DFOR_CXX"\nldflags = "-lfor-link"'


def last(words, prefix):
    return [word for word in words if word.startswith(prefix)][-1]


@pytest.mark.parametrize(
    ("line", "driver", "added"),
    [
        ("gcc -c a.c -o a.o", "gcc", ["-DFOR_C"]),
        ("cc -c a.cpp", "gcc", ["-DFOR_CXX"]),
        ("gcc -c a.C", "gcc", ["-DFOR_CXX"]),
        ("gcc -c a.c -o a.cpp -include b.hpp", "gcc", ["-DFOR_C"]),
        ("c++ -c a.c", "g++", ["-DFOR_CXX"]),
        ("g++ -x c -c a.cpp", "g++", ["-DFOR_C"]),
        ("gcc -xc++ -E -", "gcc", ["-DFOR_CXX"]),
        ("gcc -MM a.c", "gcc", ["-DFOR_C"]),
        ("gcc a.c -o a", "gcc", ["-DFOR_C", "-lfor-link"]),
        ("g++ -shared a.o -o a.so", "g++", ["-DFOR_CXX", "-lfor-link"]),
        ("x86_64-linux-gnu-g++ -shared @objects.rsp", "g++", ["-DFOR_CXX", "-lfor-link"]),
        ("gcc -r a.o b.o -o c.o", "gcc", ["-DFOR_C"]),
        ("gcc -x c-header a.h -o a.h.gch", "gcc", ["-DFOR_C"]),
        ("g++ a.hpp", "g++", ["-DFOR_CXX"]),
        ("gcc -v", "gcc", ["-DFOR_C"]),
        ("gcc -I include --version", "gcc", ["-DFOR_C"]),
    ],
)
def test_each_call_gets_the_flags_of_its_language_and_stage(wrap, line, driver, added):
    words = wrap(line, pyproject=MARKED)
    assert words[0].endswith(f"-{driver}")
    assert [word for word in words if word in ("-DFOR_C", "-DFOR_CXX", "-lfor-link")] == added
    assert line.partition(" ")[2] in " ".join(words)
    assert any(word.startswith("--sysroot=") for word in words)


@pytest.mark.parametrize(
    ("config", "own", "level"), [("release", "", "-O3"), ("release", "-O1", "-O1"), ("debug", "-O3", "-O0")]
)
def test_a_projects_own_level_wins_except_for_the_debugger(wrap, config, own, level):
    assert last(wrap(f"gcc {own} -c a.c", [config]), "-O") == level


def test_the_settings_flags_win_over_the_projects_and_those_over_the_defaults(wrap):
    assert last(wrap("gcc -std=c99 -c a.c"), "-std") == "-std=c99"
    assert last(wrap("gcc -std=c99 -c a.c", pyproject='[tool.truewheel]\ncflags = "-std=c11"'), "-std") == "-std=c11"
    assert not any(word.startswith("-std=gnu1") for word in wrap("gcc -c a.cpp"))


def test_avx2_adds_its_instructions_and_keeps_the_optimisation(wrap):
    assert {"-march=x86-64-v3", "-O3"} <= set(wrap("gcc -c a.c", ["avx2"]))
    assert not {"-march=x86-64-v3", "-mavx"} & set(wrap("gcc -c a.c"))


def test_debug_undoes_the_backends_ndebug_and_stripping(wrap):
    words = wrap("gcc -DNDEBUG -s -Wl,--strip-all -shared a.c", ["debug"])
    assert words.index("-UNDEBUG") > words.index("-DNDEBUG")
    assert {"-g", "-s", "-Wl,--strip-all"} & set(words) == {"-g"}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-s a.o", "a.o"),
        ("a.o -Xlinker -s -o a.so", "a.o -o a.so"),
        ("a.o -Wl,-O1,--strip-all", "a.o -Wl,-O1"),
        ("a.o -Wl,-rpath,/project/build -msse2 -msse3", "a.o -msse3"),
    ],
)
def test_stripping_and_dropped_flags_never_reach_the_compiler(wrap, given, kept):
    words = wrap(f"gcc -shared {given}", pyproject='[tool.truewheel]\ndrop-flags = ["-Wl,-rpath,*", "-msse2"]')
    assert f"-shared {kept} -idirafter" in " ".join(words)


@pytest.mark.parametrize(
    ("line", "marked"),
    [
        ("gcc -march=native -O0 -c a.c", "-O0,-march=native"),
        ("gcc -O0 -O2 -march=native -march=x86-64 -c a.c", ""),
        ("gcc -march=native -E a.c", ""),
        ("gcc -march=native -shared a.o", ""),
    ],
)
def test_code_is_marked_with_the_suspect_flags_that_are_in_effect(wrap, line, marked):
    marks = [word for word in wrap(line) if word.startswith("-DTRUEWHEEL_FLAGS")]
    assert marks == [f'-DTRUEWHEEL_FLAGS="{marked}"'] * bool(marked)


def test_a_long_command_goes_through_a_response_file(tmp_path):
    args = ['-DA="b c"', "it's", "back\\slash", "", *["x" * 100] * 1000]
    driver, *short = within_limits(["gcc", *args], str(tmp_path / "arguments"))
    assert (driver, len(short), expanded(short)) == ("gcc", 1, args)


def test_no_binary_gets_a_runtime_of_its_own_and_only_the_runtime_is_hidden(wrap):
    words = wrap("g++ -shared -static-libstdc++ -static-libgcc a.o libinit.a")
    assert not {"-static-libstdc++", "-static-libgcc"} & set(words)
    assert "libstdc++.a" in last(words, "-Wl,--exclude-libs")
    assert "ALL" not in last(words, "-Wl,--exclude-libs")


@pytest.mark.parametrize(
    ("argv", "before", "after"),
    [
        ("x-g++ -c a.cpp", "", "quick.so"),
        ("x-gfortran -c a.f", "/opt/truewheel/own.so", "/opt/truewheel/own.so:quick.so"),
        ("x-gcc -c a.c", "/project/other.so", "/project/other.so"),
        ("x-gcc a.c -fuse-ld=mold", "", ""),
        ("x-gcc -c a.c -fplugin=threads.so", "", ""),
        ("clang -c a.c", "", ""),
    ],
)
def test_only_gcc_gets_the_allocator_and_only_where_nothing_may_bring_another(argv, before, after):
    assert with_allocator(argv.split(), {"LD_PRELOAD": before}, "quick.so") == {"LD_PRELOAD": after}


@pytest.mark.parametrize("freed", [0, 1])
def test_a_compiler_waits_for_its_jobs_own_core_or_for_any_other(tmp_path, freed):
    locks = [tmp_path / "own", tmp_path / "shared"]
    code = "import os, sys; from truewheel.guest.wrapper.compiler import take_core; print(flush=True); "
    code += "print(os.readlink(f'/proc/self/fd/{take_core(sys.argv[1:])}'))"
    with locks[0].open("w") as own, locks[1].open("w") as shared:
        for held in (own, shared):
            fcntl.flock(held, fcntl.LOCK_EX)
        with subprocess.Popen([sys.executable, "-c", code, *locks], stdout=subprocess.PIPE, text=True) as waiter:
            waiter.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                waiter.wait(0.2)
            (own, shared)[freed].close()
            assert waiter.stdout.read() == f"{locks[freed]}\n"
