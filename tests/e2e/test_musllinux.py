"""Building for musl, and testing on it."""

import json
import shutil

import pytest

from support.project import module

# One worker waits for the toolchains to be compiled, and not all.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("musl")]
_MUSL = ("--config", "musllinux", "--python", "3.13")
_SURVEY = """
    import json, os, platform, subprocess, sysconfig

    def output(command):
        return subprocess.check_output(command, shell=True, text=True).strip()

    assert platform.libc_ver()[0] != "glibc" and os.path.exists("/etc/alpine-release")
    json.dump([
        sysconfig.get_config_var("EXT_SUFFIX"), sysconfig.get_config_var("HOST_GNU_TYPE"), output("cc -dumpmachine"),
        os.environ["AUDITWHEEL_PLAT"], output("ldd --version 2>&1 || true"),
    ], open("sample/survey.py", "w"))
"""
_CXX = """
    #include <future>
    #include <stdexcept>
    #include <omp.h>
    #include <zlib.h>
    static long compute() {
      long total = zlibVersion()[0] == '1';
    #pragma omp parallel num_threads(3) reduction(+ : total)
      total += 1;
      try {
        std::async(std::launch::async, [] { throw std::runtime_error("thrown"); }).get();
      } catch (const std::runtime_error&) {
        total += 3;
      }
      return total;
    }
"""
_TESTS = """
    import bz2, ctypes, lzma, sqlite3, ssl, subprocess, sys, zlib
    import numpy, packaging.tags, sample

    def test_on_musl():
        assert (sample.answer(), numpy.arange(4).sum()) == (7, 6)
        assert "musllinux_1_2_x86_64" in {tag.platform for tag in packaging.tags.sys_tags()}
        assert "Version 1.2.5" in subprocess.run(["ldd"], capture_output=True, text=True).stderr

    def test_the_standard_library_works():
        assert [it.decompress(it.compress(b"a")) for it in (bz2, lzma, zlib)] == [b"a"] * 3
        assert ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 3)() == 3
        assert sqlite3.connect(":memory:").execute("select 2").fetchone() == (2,)
        assert ssl.create_default_context().get_ciphers()
"""


def test_cxx_is_vendored_tested_on_musl_and_rebuilt_alike_in_the_other_sandbox(project, both_sandboxes):
    project.write("native.cpp", module("compute()", prelude=_CXX))
    flags = "libraries=['z'], extra_compile_args=['-fopenmp', '-march=x86-64'], extra_link_args=['-fopenmp']"
    project.setup(flags, sources=["native.cpp"], before=_SURVEY)
    project.write("check.py", _TESTS)
    project.settings(test_requires=["pytest", "numpy"], test_command="pytest {project}/check.py")
    project.settings(before_all="if command -v apk; then apk add zlib-dev; else exit 1; fi")
    project.write("ci/release.toml", 'configs = "musllinux"\npython = "3.13"\n')
    project.make_releasable()
    released = project.release("--matrix", "release", "--sandbox", "bwrap")
    assert released.wheel.name == "sample-2.0-cp313-cp313-musllinux_1_2_x86_64.whl"
    assert [answer for answer in json.loads(released.members["sample/survey.py"]) if "musl" not in answer] == []
    vendored = {name.split("/")[1].partition("-")[0] for name in released.members if name.startswith("sample.libs/")}
    assert vendored == {"libstdc++", "libgcc_s", "libgomp"}
    assert any("/third-party/gcc-14" in name for name in released.members)
    (build,) = json.loads((project.out / "manifest.json").read_bytes())["builds"]
    assert build["tests"] == {"3.13": "2 passed on musl 1.2.5"}
    sdist = shutil.copy(next(project.out.glob("*.tar.gz")), project.out.parent)
    content = released.wheel.read_bytes()
    assert project.build(*_MUSL, "--no-test", source=sdist, sandbox="docker").wheel.read_bytes() == content


def test_a_function_that_only_glibc_has_fails_the_load(project):
    project.write("native.c", module("gnu_get_libc_version() != 0", prelude="const char *gnu_get_libc_version(void);"))
    assert "gnu_get_libc_version: symbol not found" in project.build(*_MUSL).refusal()


def test_rust_is_built(project):
    project.replace_with("rust")
    # On musl, setuptools-rust sets RUSTFLAGS, and cargo then ignores those of the project.
    test = """python -c 'import sample; assert sample.answer() == "one 7 "'"""
    config = project.write("own.toml", f"test-command = {json.dumps(test)}")
    assert project.build(*_MUSL, "--config", config).wheel.match("*-musllinux_1_2_x86_64.whl")
