"""What reaches the compiler and the linker."""

import io

import pytest
from elftools.elf.elffile import ELFFile

from support.command import OTHER_PYTHON, PYTHON
from support.marks import slow_rows
from support.project import Project, module

_FACTS = """
static const char facts[] = ""
#ifdef __OPTIMIZE__
    "optimised "
#endif
#ifdef __AVX__
    "avx "
#endif
#ifdef __AVX2__
    "avx2 "
#endif
#ifndef NDEBUG
    "assertions "
#endif
    ;
"""


def _sections(binary):
    return {section.name for section in ELFFile(io.BytesIO(binary)).iter_sections()}


@pytest.mark.parametrize(
    ("stack", "label", "facts"),
    [
        ("debug,avx2", "avx2.debug", b"avx avx2 assertions "),
        *slow_rows(
            ("release", "", b"optimised "),
            ("release,avx", "avx", b"optimised avx "),
            ("release,avx2", "avx2", b"optimised avx avx2 "),
        ),
    ],
)
def test_configs_set_flags_and_labels(project, stack, label, facts):
    project.write("native.c", module(text="facts", prelude=_FACTS))
    built = project.build("--config", stack)
    version = "+".join(filter(None, ["2.0", label]))
    assert built.wheel.parent == project.out / label
    assert f"Version: {version}\n".encode() in built.members[f"sample-{version}.dist-info/METADATA"]
    assert b"\0" + facts + b"\0" in built.binary
    assert (".debug_info" in _sections(built.binary)) == (".symtab" in _sections(built.binary)) == ("debug" in stack)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With a CFLAGS of its own, probes of the compiler, a module for OpenMP and one for fast arithmetic."""
    folder = tmp_path_factory.mktemp("flags")
    project = Project(folder / "sample", folder / "out")
    project.write("native.c", module(text="facts", prelude=_FACTS))
    project.settings(environment={"CFLAGS": "-DNDEBUG"})
    project.write("checks/missing.c", "#include <no_such_header.h>\nint main(void) { return 0; }\n")
    project.write("checks/any.c", "int main(void) { return 0; }\n")
    before = """
        import subprocess
        assert subprocess.run(["cc", "-c", "checks/missing.c", "-o", "/tmp/missing.o"]).returncode
        subprocess.run(["cc", "-march=native", "checks/any.c", "-o", "/tmp/any"], check=True)
    """
    project.write("threads.c", module("omp_get_max_threads() > 0", prelude="#include <omp.h>", name="threads"))
    project.write("fast.c", module(name="fast"))
    modules = (
        f"Extension('{name}', ['{name}.c'], extra_compile_args=['{flag}'], extra_link_args=['{flag}'])"
        for name, flag in {"threads": "-fopenmp", "fast": "-Ofast"}.items()
    )
    project.setup(before=before, more_modules=", ".join(modules))
    return project.build()


def test_a_failing_probe_is_an_answer_and_a_projects_cflags_do_not_cost_the_optimisation(built):
    assert built.evaluate() == "optimised "


def test_openmp_is_vendored(built):
    assert any(name.startswith("sample.libs/libgomp") for name in built.members)
    assert built.evaluate("__import__('threads').answer()") == 1


def test_fast_math_stays_in_its_module(built):
    assert built.evaluate("[__import__('fast').answer(), str(float('1e-310') / 2)]") == [7, "5e-311"]


def test_a_projects_own_config_extends_a_built_in_one(project):
    project.write("build_configs/big.toml", 'extends = "manylinux_2_28"\ncflags = ["-DSIZE=9"]\nlabel = "big"\n')
    project.write("native.c", module("SIZE * 100 + __GLIBC_MINOR__"))
    built = project.build("--config", "big")
    assert built.wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert built.evaluate() == 928


def test_a_function_of_a_newer_glibc_is_caught_by_loading(project):
    project.write("native.c", module("getentropy((char[1]){0}, 1)", prelude="int getentropy(void *, size_t);"))
    refusal = project.build().refusal()
    assert "getentropy" in refusal
    assert "manylinux_2_28" in refusal


@pytest.mark.slow
def test_the_entry_point_may_live_in_an_archive_that_make_builds_for_each_python(project):
    project.write("native.c", module("PY_MINOR_VERSION"))
    project.write("empty.c", "")
    project.write("Makefile", "libnative.a: native.o\n\t$(AR) rcs $@ $^\n")
    before = """
        import subprocess, sysconfig
        subprocess.run(["make", f"CFLAGS=-fPIC -I{sysconfig.get_path('include')}"], check=True)
    """
    project.setup("extra_link_args=['-uPyInit__native', 'libnative.a']", sources=["empty.c"], before=before)
    project.settings(test_command="python -c 'import sample, sys; assert sample.answer() == sys.version_info.minor'")
    built = project.build("--python", f"{PYTHON},{OTHER_PYTHON}", "--jobs", "1")
    assert len(built.wheels) == 2, built.output


def test_build_tools_and_header_packages_come_from_conda_forge(project):
    project.settings(build_tools=["m4"], header_packages=["dlpack"], before_build="echo 'eval(6 * 7)' | m4 > made.h")
    prelude = '#include <dlpack/dlpack.h>\nstatic int made =\n#include "made.h"\n;'
    project.write("native.c", module("made + kDLCPU", prelude=prelude))
    assert project.build().evaluate() == 43


def _overlapping(compiles):
    """The most that ran at once."""
    return max(sum(other["start"] <= call["start"] < other["end"] for other in compiles) for call in compiles)


@pytest.mark.parametrize(("cores", "allowed", "most"), [(3, True, 3), *slow_rows((1, True, 1), (3, False, 1))])
def test_the_sources_of_an_extension_compile_side_by_side_within_the_budget(project, cores, allowed, most):
    # Each compiler takes half a second without using a core, so that they overlap if they may.
    project.write("slowly", '#!/bin/sh\nsleep 0.3\nexec "$@"\n').chmod(0o755)
    parts = [project.write(f"part{number}.c", f"int part{number};").name for number in range(3)]
    project.setup("extra_compile_args=['-wrapper', './slowly']", sources=["native.c", *parts])
    project.settings(parallel_compile=allowed)
    built = project.build("--jobs", cores)
    assert built.evaluate() == 7
    assert _overlapping(built.job["compiles"]) == most


@pytest.mark.slow
def test_jobs_share_one_budget(project):
    # Long enough for the two jobs to meet on a busy machine.
    project.write("slowly", '#!/bin/sh\nsleep 3\nexec "$@"\n').chmod(0o755)
    parts = [project.write(f"part{number}.c", f"int part{number};").name for number in range(3)]
    project.setup("extra_compile_args=['-wrapper', './slowly']", sources=["native.c", *parts])
    built = project.build("--jobs", 3, "--python", f"{PYTHON},{OTHER_PYTHON}")
    assert _overlapping([call for job in built.run["jobs"] for call in job["compiles"]]) == 3
