"""Each check of the audit, tripped by a real wheel."""

import json
import shutil
import zipfile

import pytest

from support.command import truewheel
from support.project import Project, module

_VECTOR = """
    #include <immintrin.h>
    __attribute__((target("avx2"), noinline)) static int widest(int n) {
      return _mm256_extract_epi32(_mm256_mullo_epi32(_mm256_set1_epi32(n), _mm256_set1_epi32(n)), 7);
    }
    static volatile int input = 3;
"""
_ROUNDS_IN_INIT = module(name="rounds", prelude="#include <fenv.h>").replace(
    "return PyModuleDef_Init", "fesetround(FE_UPWARD); return PyModuleDef_Init"
)
# A module's name, its source, the arguments of its Extension, and the finding that it must draw.
_FAULTS = {
    "stack": (None, "extra_link_args=['-Wl,-z,execstack']", ("executable-stack", "")),
    "path": (None, "runtime_library_dirs=['/project/build']", ("rpath", "/project/build")),
    "host": (None, "extra_compile_args=['-march=native', '-mno-sse3']", ("host-cpu", "host.c")),
    "flush": (None, "extra_link_args=['-mdaz-ftz']", ("float-mode", "")),
    "x87": (None, "extra_link_args=['-mpc64']", ("float-mode", "")),
    "slow": (None, "extra_compile_args=['-O0']", ("unoptimized", "slow.c")),
    "wide": (module("widest(input)", prelude=_VECTOR, name="wide"), "", ("cpu-level", "")),
    "rounds": (_ROUNDS_IN_INIT, "libraries=['m']", ("float-mode", "")),
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A build with every fault, each waived."""
    folder = tmp_path_factory.mktemp("faulty")
    project = Project(folder / "sample", folder / "out")
    for name, (source, _, _) in _FAULTS.items():
        project.write(f"{name}.c", source or module(name=name))
    modules = (f"Extension('{name}', ['{name}.c'], {arguments})" for name, (_, arguments, _) in _FAULTS.items())
    # A search path into the toolchain is no fault, since it is removed.
    toolchain = "runtime_library_dirs=[sysconfig.get_config_var('LIBDIR')]"
    project.setup(toolchain, before="import sysconfig", more_modules=", ".join(modules))
    project.settings(waive=["executable-stack", "rpath:/project/*", "host-cpu:host.c", "float-mode"])
    return project.build()


def _audit(wheel, *flags):
    done = truewheel("audit", wheel, "--json", *flags, cwd=wheel.parent)
    document = json.loads(done.output)
    assert document["version"] == 1
    (entry,) = document["wheels"]
    assert done.status == (not entry["ok"])
    return entry["findings"]


def _summary(findings):
    return {(finding["file"].partition(".")[0], finding["check"], finding["subject"]) for finding in findings}


def _renamed(wheel, folder, old, new):
    return shutil.copy(wheel, folder / wheel.name.replace(old, new))


def test_a_build_finds_each_fault_and_shows_the_waivers(faulty):
    findings = faulty.job["findings"]
    assert faulty.status == 0, faulty.output
    assert _summary(findings) == {(name, *expected) for name, (_, _, expected) in _FAULTS.items()}
    by_check = {finding["check"]: finding for finding in findings}
    assert (by_check["rpath"]["severity"], by_check["rpath"]["waived-by"]) == ("waived", "rpath:/project/*")
    assert by_check["unoptimized"]["severity"] == by_check["cpu-level"]["severity"] == "warning"
    # The binary is stripped, and the function is static.
    assert by_check["cpu-level"]["details"] == ["widest: AVX, AVX2"]
    assert "waived" in faulty.output


def test_the_command_finds_them_in_the_wheel_alone(faulty):
    findings = _audit(faulty.wheel)
    # Only loading shows what a call of the C library does.
    assert _summary(findings) == {(name, *expected) for name, (_, _, expected) in _FAULTS.items() if name != "rounds"}
    assert {finding["check"] for finding in findings if finding["severity"] == "error"} == {
        *("executable-stack", "rpath", "host-cpu", "float-mode")
    }
    table = truewheel("audit", faulty.wheel, cwd=faulty.out)
    assert table.status == 1
    assert "host.c was compiled with -march=native" in table.output


def test_a_config_gives_the_cpu_level_and_waivers(faulty, tmp_path):
    (config := tmp_path / "lenient.toml").write_text('waive = ["executable-stack", "rpath", "float-mode:flush.*"]')
    findings = _audit(faulty.wheel, "--config", f"avx2,{config}", "--waive", "host-cpu")
    assert "cpu-level" not in {finding["check"] for finding in findings}
    assert _summary(finding for finding in findings if finding["severity"] == "error") == {("x87", "float-mode", "")}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x86_64", "aarch64", "it is for x86_64, but the wheel's tag says aarch64"),
        ("-cp3", "-cp4", "alone, but the wheel's tag says cp4"),
    ],
)
def test_a_tag_that_disagrees_with_the_binaries(faulty, tmp_path, old, new, message):
    findings = _audit(_renamed(faulty.wheel, tmp_path, old, new))
    assert any(it["check"] == "machine" and it["severity"] == "error" and message in it["message"] for it in findings)


def test_a_suffix_that_disagrees_and_a_damaged_binary(faulty, tmp_path):
    (name,) = (name for name in faulty.members if "_native" in name)
    with zipfile.ZipFile(wheel := tmp_path / faulty.wheel.name, "w") as archive:
        archive.writestr(name.replace("x86_64", "aarch64"), faulty.members[name])
        archive.writestr("cut.so", faulty.members[name][:3000])
    messages = [finding["message"] for finding in _audit(wheel)]
    assert messages[0] == "it is for x86_64, but its name says aarch64"
    assert messages[1].startswith("it is damaged")


def test_new_symbols_and_missing_libraries_are_named(project, tmp_path):
    prelude = "#include <unistd.h>\n#include <omp.h>"
    project.write("native.c", module("getentropy((char[1]){0}, 1) + omp_get_thread_num()", prelude=prelude))
    project.setup("extra_link_args=['-fopenmp']")
    project.settings(repair_wheel_command="auditwheel repair --exclude 'libgomp.so*' -w {dest_dir} {wheel}")
    built = project.build("--config", "manylinux_2_28")
    assert [(it["subject"], it["severity"]) for it in built.job["findings"]] == [("libgomp.so.1", "waived")]

    platform = built.wheel.stem.rpartition("-")[2]
    for tag in ("manylinux2014_x86_64", "linux_x86_64"):
        findings = _audit(_renamed(built.wheel, tmp_path, platform, tag))
        assert [finding["message"] for finding in findings] == [
            "getentropy needs GLIBC_2.25 of libc.so.6; manylinux_2_17 allows GLIBC_2.17",
            "it needs libgomp.so.1, which is neither in the wheel nor allowed by manylinux_2_17",
        ]


@pytest.mark.slow
def test_a_library_out_of_reach_and_one_left_to_the_system_are_not_passed_over(project):
    project.write("part.c", "int part(void) { return 7; }")
    project.write("native.c", module("part()", prelude="int part(void);"))
    project.write("other.c", module("part()", prelude="int part(void);", name="other"))
    link = "cc -shared -fPIC part.c -Wl,-soname,{0} -o {1}/{0}"
    project.settings(
        before_build=[link.format("libpart.so", "sample"), link.format("libX11.so.6", "/usr/local")],
        repair_wheel_command="auditwheel repair --exclude libpart.so -w {dest_dir} {wheel}",
    )
    project.setup(
        "extra_objects=['sample/libpart.so']",
        more_modules="Extension('other', ['other.c'], extra_objects=['/usr/local/libX11.so.6'])",
        more="package_data={'sample': ['*.so']}",
    )
    built = project.build()
    assert "1 of 2 modules not loaded" in built.output
    (finding,) = _audit(built.wheel)
    assert (finding["severity"], finding["message"]) == (
        "warning",
        "it needs libpart.so, and no RPATH leads to sample/libpart.so",
    )


def test_a_wheel_that_auditwheel_refuses_is_explained_by_symbol(project):
    project.write("native.c", module("getentropy(0, 0)", prelude="int getentropy(void *, size_t);"))
    project.setup("extra_objects=['/lib64/libc.so.6']")
    assert "getentropy needs GLIBC_2.25 of libc.so.6; manylinux_2_17 allows GLIBC_2.17" in project.build().refusal()


@pytest.mark.slow
def test_march_native_fails_through_an_archive_until_it_is_dropped_or_asked_for(project):
    project.write("lib/kernel.c", "int kernel(void) { return 7; }")
    project.write("lib/unused.c", "int unused(void) { return 0; }")
    project.write("native.c", module("kernel()", prelude="int kernel(void);"))
    project.settings(before_build="cc -fPIC -march=native -c lib/*.c && ar rcs libkernel.a kernel.o unused.o")
    project.setup("extra_objects=['libkernel.a']")
    refusal = project.build().refusal()
    assert "lib/kernel.c was compiled with -march=native" in refusal
    assert "unused.c" not in refusal
    assert 'drop-flags = ["-march=native"]' in refusal

    for setting in ("drop-flags", "cflags"):
        config = project.write("chosen.toml", f'{setting} = ["-march=native"]')
        built = project.build("--config", config)
        assert built.evaluate() == 7
        assert "host-cpu" not in {finding["check"] for finding in built.job["findings"]}


@pytest.mark.slow
def test_a_wholly_unoptimised_release_fails_and_a_debug_build_does_not(project, tmp_path):
    project.setup("extra_compile_args=['-O0']")
    assert "native.c was compiled with -O0" in project.build().refusal()

    prelude = "\n".join(f"long step{n}(long x) {{ return x * {n} + 1; }}" for n in range(6))
    project.write("native.c", module("step3(2)", prelude=prelude))
    built = project.build("--config", "debug")
    assert built.job["findings"] == _audit(built.wheel) == []
    (finding,) = _audit(_renamed(built.wheel, tmp_path, "+debug", ""))
    assert "seems to be compiled without optimisation" in finding["message"]


def test_an_abi3_wheel_that_leaves_the_stable_abi(project):
    project.setup("py_limited_api=True", more="options={'bdist_wheel': {'py_limited_api': 'cp310'}}")
    project.write("native.c", module("(long)PyRun_SimpleStringFlags + (long)PyType_GetName"))
    refusal = project.build().refusal()
    assert "PyRun_SimpleStringFlags is not in the stable ABI" in refusal
    assert "PyType_GetName joined the stable ABI in 3.11" in refusal


@pytest.mark.slow
def test_a_symbol_that_some_systems_zlib_lacks(project):
    project.write("native.c", module("uncompress2(0, 0, 0, 0)", prelude="#include <zlib.h>"))
    project.setup("libraries=['z']")
    rename = "cp {wheel} {dest_dir}/$(basename {wheel} | sed s/linux_/manylinux_2_17_/)"
    project.settings(system_packages=["zlib"], repair_wheel_command=rename)
    assert "uncompress2 of libz.so.1 is missing from some systems" in project.build().refusal()


@pytest.mark.parametrize(
    ("expression", "oldest", "glibc"),
    [
        ("getauxval(AT_PAGESZ)", "manylinux2014_x86_64.manylinux_2_17", "2.17"),
        pytest.param("getentropy(&byte, 1)", "manylinux_2_26", "2.28", marks=pytest.mark.slow),
        pytest.param("", "manylinux_2_24", "2.28", marks=pytest.mark.slow, id="system_error"),
    ],
)
def test_older_tags_follow_the_symbols_and_are_loaded_on(project, expression, oldest, glibc):
    headers = "#include <sys/auxv.h>\n#include <system_error>\n#include <unistd.h>"
    caught = "[] { try { return (long)PyErr_CheckSignals(); } catch (std::system_error&) { return 1L; } }()"
    project.write("native.cpp", module(expression or caught, prelude=f"{headers}\nstatic char byte;"))
    project.setup(sources=["native.cpp"])
    project.settings(glibc="2.28", older_tags=True)
    built = project.build()
    assert built.wheel.name.endswith(f"-{oldest}_x86_64.manylinux_2_28_x86_64.whl")
    assert built.job["checks"][0]["loaded"]["glibc"] == glibc
