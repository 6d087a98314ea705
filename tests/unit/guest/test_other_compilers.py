"""What the wrappers make of calls for Fortran and CUDA."""

import pytest

from truewheel.guest.wrapper import nvcc
from truewheel.guest.wrapper.compiler import command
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


def test_nvcc_gets_steady_names_that_differ_between_units(plan):
    settings = wrapper_settings(plan(_SETTINGS, configs=["debug"]))
    first, again, other = (nvcc.command(["-c", it], settings, has_seed=True) for it in ("a.cu", "a.cu", "b.cu"))
    assert first == again
    assert first[0][1:5] == ["-G", "-c", "a.cu", "-arch=sm_90"]
    assert first[0][-1].startswith("--frandom-seed=")
    assert first[0][-1] != other[0][-1]
    own, scratch = nvcc.command(["-c", "a.cu", "-keep"], settings, has_seed=False)
    assert (own[-2:], scratch) == (["-keep", "-arch=sm_90"], "")
