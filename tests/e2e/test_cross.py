"""Building for aarch64, and testing there."""

import json

import pytest

from support.command import PYTHON, abi
from support.index import Index
from support.project import module

_CROSS = ("--config", "release,cross-compile")
_SURVEY = """
    import importlib.machinery, json, os, platform, subprocess, sys, sysconfig

    def output(command):
        return subprocess.check_output(command, shell=isinstance(command, str), text=True).strip()

    output("cc probe.c -o probe && $CC_FOR_BUILD probe.c -o tool")
    json.dump([
        platform.machine(), os.uname().machine, output("uname -m"), output("env -i uname -m"),
        sysconfig.get_platform(), sysconfig.get_config_var("EXT_SUFFIX"), sysconfig.get_config_var("HOST_GNU_TYPE"),
        importlib.machinery.EXTENSION_SUFFIXES[0], sysconfig.get_path("include"),
        output([sys.executable, "-I", "-c", "import sysconfig; print(sysconfig.get_config_var('SOABI'))"]),
        output(["./probe"]), output("./probe"), output("make -s"), output("PATH=$PWD:$PATH env probe"),
        output("python3-config --includes"), output("./tool"),
    ], open("sample/survey.py", "w"))
"""
_PROBE = """
    #include <stdio.h>
    int main(void) {
    #ifdef __aarch64__
      puts("aarch64");
    #else
      puts("native");
    #endif
    }
"""
_TESTS = """
    import os, platform, shutil, subprocess, sys
    import sample

    CODE = "import platform, sample; assert (sample.answer(), platform.libc_ver()[1]) == (8, '2.17')"

    def test_here(worker_id):
        assert worker_id.startswith("gw") and platform.machine() == "aarch64" and not shutil.which("gcc")
        exec(CODE)

    def test_in_a_subprocess():
        subprocess.run([sys.executable, "-c", CODE], check=True)

    def test_through_the_shell():
        assert os.system(f'python -c "{CODE}"') == 0

    def test_a_program_in_the_wheel():
        assert subprocess.check_output([os.path.join(sample.__path__[0], "probe")]) == b"aarch64\\n"
"""
_NEON = "vaddvq_s32(vdupq_n_s32(2))"


def test_the_build_sees_the_target_wherever_it_looks(project):
    project.write("probe.c", _PROBE)
    project.write("Makefile", "all:\n\t./probe\n")
    project.setup(before=_SURVEY)
    project.settings(test_command="python -c 'import os, sample; assert os.uname().machine == \"aarch64\"'")
    built = project.build(*_CROSS)
    tag = f"{abi(PYTHON)}-{abi(PYTHON)}-manylinux2014_aarch64.manylinux_2_17_aarch64"
    assert built.wheel == project.out / f"sample-2.0-{tag}.whl"
    *answers, for_build = json.loads(built.members["sample/survey.py"])
    assert [answer for answer in answers if "aarch64" not in answer] == []
    assert for_build == "native"
    assert built.job["checks"][0]["tests"] == {"glibc": "2.17"}


@pytest.mark.slow
def test_tests_run_emulated_with_workers_and_subprocesses_and_both_sandboxes_agree(project, both_sandboxes):
    project.write("probe.c", _PROBE)
    project.write("native.c", module(_NEON, prelude="#include <arm_neon.h>"))
    project.write("tests/test_it.py", _TESTS)
    project.setup(more="package_data={'sample': ['probe']}")
    project.settings(
        before_build="cc probe.c -o sample/probe",
        test_requires=["pytest-xdist"],
        test_command="pytest -n 2 {project}/tests",
    )
    built = project.build(*_CROSS, sandbox="docker")
    assert built.status == 0, built.output
    assert built.job["checks"][0]["tests"] == {"glibc": "2.17", "passed": 4}
    expected = built.wheel.read_bytes()
    project.settings(test_command="python -c 'import sample; assert sample.answer() == 8'")
    assert project.build(*_CROSS, sandbox="bwrap").wheel.read_bytes() == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["meson", "cmake", "cython"])
def test_other_backends_and_their_probes(project, name):
    project.replace_with(name)
    built = project.build(*_CROSS)
    assert built.wheel.name.endswith("_aarch64.whl")
    assert built.job["checks"][0]["tests"]
    assert any("libyaml" in member for member in built.members) == (name == "meson")


@pytest.mark.slow
def test_the_free_threaded_python(project):
    project.settings(
        test_command="python -c 'import sample, sys; assert sample.answer() == 7 and \"t\" in sys.abiflags'"
    )
    assert "-cp314t-" in project.build(*_CROSS, "--python", "3.14t").wheel.name


@pytest.mark.slow
def test_a_test_requirement_without_a_wheel_is_cross_compiled(project, tmp_path):
    index = Index(tmp_path / "index")
    name = "truewheel_test_compiled"
    setup = f"from setuptools import *\nsetup(name='{name}', version='1', ext_modules=[Extension('{name}', ['a.c'])])"
    index.sdist(name, "1", {"setup.py": setup, "a.c": module(_NEON, prelude="#include <arm_neon.h>", name=name)})
    project.settings(test_requires=[name], test_command=f"python -c 'import {name}; assert {name}.answer() == 8'")
    built = project.build(*_CROSS, "--refresh", env=index.variables)
    assert built.status == 0, built.output


def test_the_audit_reads_the_targets_instructions(project):
    instructions = {
        "SVE": "add z0.s, z1.s, z2.s",
        "SME": "zero {za}",
        "LSE": "ldaddal w0, w1, [x2]; casal x0, x1, [x2]; swp w0, w1, [x2]",
        "RCPC": "ldapr w0, [x1]",
        "CRC32": "crc32cx w0, w1, x2",
        "AES": "aese v0.16b, v1.16b",
        "SHA": "sha256h q0, q1, v2.4s",
        "SHA3": "eor3 v0.16b, v1.16b, v2.16b, v3.16b",
        "DOTPROD": "udot v0.4s, v1.16b, v2.16b; sdot v0.4s, v1.16b, v2.4b[1]",
        "I8MM": "smmla v0.4s, v1.16b, v2.16b",
        "BF16": "bfdot v0.4s, v1.8h, v2.8h",
        "FP16": "fadd v0.8h, v1.8h, v2.8h; fmul h0, h1, h2",
        "RDM": "sqrdmlah v0.4s, v1.4s, v2.4s",
    }
    functions = [
        f'void uses_{name}(void) {{ __asm__(".arch armv9.2-a+crypto+sha3+sme; {text}"); }}'
        for name, text in instructions.items()
    ]
    atomic = "int counter; int count(void) { return __atomic_add_fetch(&counter, 1, __ATOMIC_SEQ_CST); }"
    flush = '__attribute__((constructor)) void flush(void) { __asm__("msr fpcr, %0" : : "r"(1L << 24)); }'
    project.write("native.c", module(prelude="\n".join([atomic, flush, *functions])))
    built = project.build(*_CROSS)
    assert "flush runs on import and sets the floating-point mode" in built.refusal()
    (level,) = (finding for finding in built.job["findings"] if finding["check"] == "cpu-level")
    assert sorted(level["details"]) == sorted(f"uses_{name}: {name}" for name in instructions)


@pytest.mark.slow
def test_a_flag_of_the_build_machine_is_named_with_its_setting(project):
    project.setup("extra_compile_args=['-msse4.2']")
    assert 'drop-flags = ["-msse4.2"]' in project.build(*_CROSS).refusal()
