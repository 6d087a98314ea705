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


_CHURN = """
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
static unsigned char* blocks[4096];
static size_t sizes[4096];
int main(void) {
  volatile uintptr_t first = (uintptr_t)malloc(32), second = (uintptr_t)malloc(32);
  assert(second == first + 32);
  assert(!calloc(SIZE_MAX / 2 + 2, 2));
  for (int round = 0; round < 200000; ++round) {
    /* From here on the pool is full. */
    for (int i = 0; round == 100000 && i < 140000; ++i) assert(malloc(1024));
    size_t at = rand() % 4096, size = 1 + rand() % 1500, kept = sizes[at] < size ? sizes[at] : size;
    int is_new = rand() % 2;
    if (is_new) free(blocks[at]);
    blocks[at] = is_new ? calloc(size, 1) : realloc(blocks[at], size);
    assert((uintptr_t)blocks[at] % 16 == 0);
    for (size_t i = 0; i < (is_new ? size : kept); ++i) assert(blocks[at][i] == (is_new ? 0 : at % 255 + 1));
    memset(blocks[at], at % 255 + 1, sizes[at] = size);
  }
}
"""


@pytest.mark.slow
def test_gccs_allocator_keeps_blocks_apart_and_changes_no_object(project):
    project.write("churn.c", _CHURN)
    project.write("part.cpp", "#include <map>\n#include <string>\nstd::map<std::string, std::string> table{{}};")
    hooks = [
        "cc -w -fno-builtin churn.c -o cc1 && LD_PRELOAD=/opt/truewheel/allocator/native.so ./cc1",
        'c++ -c part.cpp -o with.o -wrapper sh,-c,\'echo "has $LD_PRELOAD" && exec "$0" "$@"\'',
        "LD_PRELOAD=libm.so.6 c++ -c part.cpp -o without.o && cmp with.o without.o",
        "c++ -c -x c++-header part.cpp -o part.h.gch && c++ -c -include part.h -x c++ /dev/null -o /dev/null",
    ]
    project.settings(before_build=hooks)
    built = project.build()
    assert built.wheel
    assert "has /opt/truewheel/allocator/native.so" in built.log
