"""Fortran, CUDA and a compiler of the project's choice."""

import gzip
import json
import shutil

import pytest

from support.command import TOP


def _cache_uses(built):
    """For each source that the profile has a span of, in order."""
    events = json.loads(gzip.decompress((built.out / ".reports/profile.json.gz").read_bytes()))["traceEvents"]
    uses = {}
    for event in sorted((it for it in events if it.get("cat") == "compile"), key=lambda it: it["ts"]):
        uses.setdefault(event["name"].rpartition("/")[2], []).append(event["args"]["cache"])
    return uses


def _licensed(built):
    return {name.split("/")[3] for name in built.members if "/licenses/third-party/" in name}


def test_fortran_is_detected_vendored_and_never_stale(project):
    project.replace_with("fortran")
    config = project.write("../edits.toml", 'before-build = "sh edits.sh"')
    built = project.build("--config", config, cache=True)
    assert built.evaluate() == 1542
    assert any(name.startswith("sample.libs/libgfortran-") for name in built.members)
    assert "libgfortran5" in _licensed(built)
    assert built.job["findings"] == []
    assert any(b"parse_" in path.read_bytes() for path in built.out.rglob("*.debug"))
    uses = _cache_uses(built)
    assert uses["m.f90"] == ["miss", "miss", "hit", "miss"]
    assert uses["main.f90"] == ["miss", "miss", "hit", "miss", "miss", "miss"]
    assert {"constants.f90", "total.F90", "parse.f"} <= uses.keys()


@pytest.mark.slow
def test_a_projects_own_gcc_compiles_cxx_and_fortran_and_the_audit_sees_their_flags(project):
    shutil.copytree(TOP / "tests/projects/cxx", project.folder, dirs_exist_ok=True)
    project.write("toolchains/older.toml", 'packages = ["gxx=13"]')
    project.write("version.F90", "integer function version() bind(c)\nversion = __GNUC__\nend\n")
    hook = "gfortran -march=native -shared -fPIC version.F90 -o sample/libversion.so"
    project.settings(toolchain="older", cxxflags=["-DMODERN"], before_build=hook, waive=["host-cpu"])
    built = project.build()
    assert built.evaluate().endswith("|kept|1|1,2x,x67")
    assert b" 13." in built.members["sample/libengine.so"].partition(b"GCC: (conda-forge gcc")[2][:4]
    assert built.evaluate("__import__('ctypes').CDLL('sample/libversion.so').version()") == 13
    assert "version.F90 was compiled with -march=native" in built.output

    project.settings(toolchain="gcc=99")
    assert "13.4, 14.1" in project.build().refusal(2)


@pytest.mark.slow
def test_cuda_is_linked_statically_cached_and_the_same_in_every_build(project):
    project.replace_with("cuda")
    config = project.write("../edits.toml", 'debug-info = true\nbefore-build = "sh edits.sh"')
    built = project.build("--config", "cuda,avx", "--config", config, cache=True)
    assert "+avx.cuda-" in built.wheel.name
    assert built.evaluate() == 13020
    assert not [name for name in built.members if ".libs/" in name]
    assert "cuda-cudart-static_linux-64" in _licensed(built)
    assert "expects the system to have libcuda.so.1" in built.output
    assert built.job["findings"] == []
    assert _cache_uses(built)["kernel.cu"] == ["miss", "hit", "miss", "miss", "miss"]
