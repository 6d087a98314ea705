"""All of a wheel's binaries share one C++ runtime, on an old system and on a current one."""

import shutil

import pytest

from support.command import TOP
from support.marks import slow
from support.project import module

_PLAIN = "no such row at all|range|hello 1.5printed|first line|3"
_MODERN = f"{_PLAIN}|kept|1|1,2x,x67"
# conda-forge's builds of the oldest libstdc++ that each tag promises.
_OLDEST = {"2.17": "libgcc=4.8.5", "2.28": "libstdcxx-ng=7.3.0"}
_OTHER_STACKS = [("release", "2.28"), ("clang", "2.17"), ("debug", "2.17"), ("cross-compile", "2.17")]


def _runtimes(built):
    return [name for name in built.members if "libstdc++" in name]


def _build(project, stack, expected, glibc="2.17", **settings):
    """The tests run with each system library already in the process, where it could replace the wheel's."""
    shutil.copytree(TOP / "tests/projects/cxx", project.folder, dirs_exist_ok=True)
    check = f"python -c \"import sample; assert sample.answer() == '{expected}', sample.answer()\""
    commands = [check]
    if "cross-compile" not in stack:
        settings["test_tools"] = [_OLDEST[glibc]]
        commands += [f"LD_PRELOAD={it}/libstdc++.so.6 {check}" for it in ("/opt/truewheel/test-tools/lib", "/lib64")]
    project.settings(glibc=glibc, test_command=commands, **settings)
    return project.build("--config", stack)


@pytest.mark.slow
@pytest.mark.parametrize(("stack", "glibc"), [("release", "2.17"), *_OTHER_STACKS])
def test_strings_streams_and_exceptions_need_only_the_systems_library(project, stack, glibc):
    built = _build(project, stack, _PLAIN, glibc, cxxflags=["-flto"])
    assert _runtimes(built) == []


@pytest.mark.parametrize("stack", ["release", *slow("clang", "cross-compile")])
def test_locales_regexes_and_kept_exceptions_get_the_wheel_its_own(project, stack):
    built = _build(project, stack, _MODERN, cxxflags=["-DMODERN"])
    (runtime,) = _runtimes(built)
    assert len(built.members[runtime]) < 1 << 20
    assert "manylinux_2_17" in built.wheel.name


@pytest.mark.slow
def test_a_symbol_that_the_static_library_lacks_gets_the_wheel_a_whole_runtime(project):
    project.write(
        "older.cpp",
        """
        asm(".symver older_wait, _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");
        extern "C" void older_wait(), _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE();
        void (*waits[])() = {older_wait, _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE};
        """,
    )
    repair = "auditwheel repair -w /tmp/first {wheel} && cp /tmp/first/*.whl {dest_dir}"
    hook = "c++ -shared -fPIC older.cpp -o sample/libolder.so"
    built = _build(project, "release", _MODERN, cxxflags=["-DMODERN"], before_build=hook, repair_wheel_command=repair)
    (runtime,) = _runtimes(built)
    assert len(built.members[runtime]) > 1 << 20
    assert any("third-party/libstdcxx/" in name for name in built.members)


@pytest.mark.slow
def test_a_cxx_library_from_conda_forge_is_vendored(project):
    prelude = """
        #define GEOS_USE_ONLY_R_API
        #include <geos_c.h>
        static long area(const char *text) {
          GEOSContextHandle_t geos = GEOS_init_r();
          GEOSGeometry *shape = GEOSWKTReader_read_r(geos, GEOSWKTReader_create_r(geos), text);
          double found = -1;
          if (shape) GEOSArea_r(geos, shape, &found);
          return found;
        }
    """
    project.write("native.c", module('area("POLYGON((0 0,4 0,4 4,0 0))") + area("nonsense")', prelude=prelude))
    project.setup("libraries=['geos_c']")
    project.settings(system_packages=["geos"])
    built = project.build()
    assert built.evaluate() == 7
    assert len(_runtimes(built)) == 1
