"""What the wrappers make of calls for Fortran and CUDA, and which files their cache watches."""

import os

import pytest

from truewheel.guest.wrapper import nvcc
from truewheel.guest.wrapper.compiler import command, is_cacheable_fortran
from truewheel.guest.wrapper.fortran import FortranUnit
from truewheel.languages.wrapper import wrapper_settings

_SETTINGS = '[tool.truewheel]\nlanguages = ["fortran", "cuda"]\nfflags = "-DFOR_F"\ncudaflags = "-arch=sm_90"'


@pytest.mark.parametrize(
    ("line", "driver"),
    [("gfortran -c a.f", "gfortran"), ("cc -c a.F90", "gfortran"), ("f95 a.o", "gfortran"), ("f95 -c a.c", "clang")],
)
def test_a_source_goes_to_its_languages_compiler_with_that_ones_flags(plan, line, driver):
    program, *args = line.split()
    argv = command(program, args, wrapper_settings(plan(_SETTINGS, configs=["clang", "avx2"])))
    assert argv[0].endswith(driver)
    assert {"-O3", "-march=x86-64-v3"} <= set(argv)
    assert ("-DFOR_F" in argv, "-Qunused-arguments" in argv) == (driver == "gfortran", driver == "clang")
    assert "-fuse-ld=lld" not in argv


@pytest.mark.parametrize(
    ("text", "watched"),
    [
        ("USE Shapes, ONLY: area", "lib/shapes.mod"),
        ("use, non_intrinsic :: shapes\r\n", "src/shapes.mod"),
        ("use sha& ! cut\n\n  ! here\n  &pes", "mods/shapes.mod"),
        ("      USE SHA\nC     CUT\n     $ P E S", "./shapes.mod"),
        (f"{'      USE SHA':72}00000010\n{'     1PES':72}00000020", "./shapes.mod"),
        ("\tuse sha\n\t1pes", "./shapes.mod"),
        ("!$ use sha&\n!$ &pes", "./shapes.mod"),
        ("print *, '!'; block; use shapes", "./shapes.mod"),
        ("submodule (shapes : round) circles", "./shapes@round.smod"),
        ("      IN CLUDE 'Missing.inc'", "lib/Missing.inc"),
        ("include 'outer.inc'", "./inner.mod"),
    ],
)
def test_the_cache_watches_every_file_that_fortran_may_open(write, monkeypatch, text, watched):
    files = {"src/a.f": text.encode(), "lib/outer.inc": 'include "inner.inc"', "src/inner.inc": "use inner"}
    monkeypatch.chdir(write(files))
    _, paths = FortranUnit(["gfortran", "-I", "lib", "-Jmods", "-c", "src/a.f"]).reads()
    assert watched in paths


@pytest.mark.parametrize("flags", ["-cpp -MD", "--coverage", "-fdec-include", "-x f95", "a.f"])
def test_fortran_that_reads_or_writes_more_is_not_cached(write, flags):
    os.chdir(write({"a.f": ""}))
    assert is_cacheable_fortran(["gfortran", "-c", "a.f"])
    assert not is_cacheable_fortran(["gfortran", "-c", "a.f", *flags.split()])


def test_nvcc_gets_steady_names_that_differ_between_units(plan):
    settings = wrapper_settings(plan(_SETTINGS, configs=["debug"]))
    first, again, other = (nvcc.command(["-c", it], settings, has_seed=True) for it in ("a.cu", "a.cu", "b.cu"))
    assert first == again
    assert first[0][1:5] == ["-G", "-c", "a.cu", "-arch=sm_90"]
    assert first[0][-1].startswith("--frandom-seed=")
    assert first[0][-1] != other[0][-1]
    own, scratch = nvcc.command(["-c", "a.cu", "-keep"], settings, has_seed=False)
    assert (own[-2:], scratch) == (["-keep", "-arch=sm_90"], "")


@pytest.mark.parametrize("flags", ["-MD", "-arch=native", "-Xcompiler -fPIC,--coverage", "--options-file more", "b.cu"])
def test_cuda_that_reads_or_writes_more_is_not_cached(write, flags):
    os.chdir(write({"more": "-Ia\n-Xcompiler=-fprofile-use"}))
    assert nvcc.is_cacheable(["-c", "a.cu", "-o", "a.o", "-MD", "-MF", "a.d"])
    assert not nvcc.is_cacheable(["-c", "a.cu", "-o", "a.o", *flags.split()])
