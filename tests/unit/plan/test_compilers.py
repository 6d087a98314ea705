"""The `toolchain` setting, and how Fortran and CUDA are detected."""

import json
import tomllib

import msgspec
import pytest

from truewheel.errors import SettingsError
from truewheel.fetch.versions import check_versions, is_too_old
from truewheel.languages import sanitizers
from truewheel.languages.advice import compiler_advice
from truewheel.languages.c import C
from truewheel.locks import toolchains
from truewheel.locks.model import Spec
from truewheel.plan import commands
from truewheel.release.manifest import Build, describe_job, job_of

_MESON = '[build-system]\nbuild-backend = "mesonpy"\n'
_CMAKE = '[build-system]\nbuild-backend = "scikit_build_core.build"\n'


def _settings(**values):
    return "[tool.truewheel]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())


def _packages(job):
    return {name: spec.packages[0] for name, spec in job.chosen_toolchains.items()}


@pytest.mark.parametrize("typed", ["gcc=13", " GCC == 13 ", "gcc=13.*"])
def test_a_version_as_people_type_it(plan, typed):
    assert _packages(plan(_settings(toolchain=typed))) == {"gcc": "gxx_impl_linux-64=13"}


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("gcc-13", "'gcc=13'"), ("gc=13", "'gcc'"), ("clnag", "'clang'"), ("gcc>=13", '"gcc=13"'), ("../a.toml", "NAME")],
)
def test_what_is_no_compiler_is_refused_with_what_is(plan, typed, hint):
    with pytest.raises(SettingsError, match="'toolchain'") as caught:
        plan(_settings(toolchain=typed))
    assert hint in caught.value.hint


def test_clang_keeps_the_version_of_its_cxx_library(plan):
    packages = plan(_settings(toolchain="clang=20")).chosen_toolchains["clang"].packages
    assert {"clangxx=20", "lld=20", "libstdcxx-devel_linux-64=15.2"} <= set(packages)


def test_a_cross_build_keeps_the_locked_compiler_for_its_own_tools(plan):
    job = plan(_settings(toolchain="gcc=14"), configs=["cross-compile"])
    assert _packages(job) == {"gcc-aarch64": "gxx_impl_linux-aarch64=14"}


@pytest.mark.parametrize(
    ("toolchain", "flag", "library"),
    [
        ("gcc=9.5", "-mavx2", "lib/libasan.so.5"),
        ("gcc=11", "-march=x86-64-v3", "lib/libasan.so.6"),
        ("gcc=13", "-march=x86-64-v3", "lib/libasan.so.8"),
        ("clang=20", "-march=x86-64-v3", "lib/clang/20/lib/linux/libclang_rt.asan-x86_64.so"),
    ],
)
def test_each_version_gets_the_flags_and_libraries_that_it_has(plan, toolchain, flag, library):
    job = plan(_settings(toolchain=toolchain), configs=["avx2", "asan"])
    assert C.flags(job)["first"].count(flag) == 1
    assert sanitizers.test_variables(job)["LD_PRELOAD"].partition(":")[0].endswith(library)


def test_a_version_that_does_not_exist_is_refused_with_those_that_all_its_packages_have():
    offered = [("clangxx", it) for it in ("9.0.1", "20.1.8", "23.1.2")] + [("lld", "9.0.0"), ("lld", "20.1.4")]
    for version, problem in (("23", "of lld, which conda-forge does not have"), ("9", "too old")):
        spec = Spec((f"clangxx={version}", f"lld={version}"))
        with pytest.raises(SettingsError, match=problem) as caught:
            check_versions("clang", spec, offered)
        assert caught.value.hint == "choose from: 20.1"
    assert not is_too_old("system-packages", Spec(("yaml=0.2",)))
    check_versions("system-packages", Spec(("jpeg=9",)), [("jpeg", "9e")])


def test_an_own_spec_is_completed_for_each_target_and_reaches_a_rebuild(plan):
    files = {"toolchains/old.toml": '\ufeffpackages = ["gxx 13.3.*", "binutils_impl_linux-64=2.40"]\r\n'}
    job = plan(_settings(toolchain="old"), files)
    (spec,) = job.chosen_toolchains.values()
    assert spec.packages == ("gxx_impl_linux-64=13.3", "sysroot_linux-64=2.17", "binutils_impl_linux-64=2.40")
    assert spec.omit == toolchains.read_spec("gcc").omit
    crossing = plan(_settings(toolchain="old"), files, configs=["cross-compile"])
    assert "binutils_impl_linux-aarch64=2.40" in crossing.chosen_toolchains["gcc-aarch64"].packages

    build = msgspec.json.decode(msgspec.json.encode(describe_job(job, "a.whl", [], {})), type=Build)
    assert job_of(build, "demo").chosen_toolchains == job.chosen_toolchains


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('packages = ["gxx"]', "one compiler, with its version"),
        ('packages = ["gxx=13", "clangxx=20"]', "one compiler"),
        ('package = ["gxx=13"]', "unknown key 'package'"),
        ('packages = "gxx=13"', "packages"),
        ('packages = ["gxx=13"]\nomit = ["../x"]', "omit"),
        ('packages = ["gxx=13"]\nomit = ["**"]', "'omit' cannot have"),
    ],
)
def test_a_bad_spec_is_named(plan, text, problem):
    with pytest.raises(SettingsError, match=f"toolchains/old.toml: .*{problem}"):
        plan(_settings(toolchain="old"), {"toolchains/old.toml": text})


def test_a_chosen_compiler_is_pinned_listed_and_kept_from_requirements(sample):
    sample.network.sdist("helper", "1.0")
    sample.settings(toolchain="gcc=13", build_requires=["helper"])
    assert "not pinned yet" in sample.truewheel("toolchain", "list", cwd=sample.folder).output
    assert "never resolved gcc" in sample.build("--offline").refusal(3)
    lock = tomllib.loads(sample.lock().read_text())
    assert [part["spec"]["packages"][0] for part in lock["packages"]] == ["gxx_impl_linux-64=13"]
    # That of the requirement's build, whose wheel other builds use too.
    assert "gcc" in [part["name"] for part in lock["toolchains"]]
    assert sample.build("--locked", "--offline").wheel
    assert "not pinned yet" not in sample.truewheel("toolchain", "list", cwd=sample.folder).output
    sample.settings(toolchain="gcc=14")
    assert "does not pin gcc gxx_impl_linux-64=14" in sample.build("--locked").output


def test_the_locked_version_needs_no_pins_of_its_own(sample):
    sample.settings(toolchain="gcc=15")
    assert sample.build().wheel
    assert sample.network.resolved == ["setuptools"]


@pytest.mark.parametrize(
    ("backend", "files", "found"),
    [
        (_MESON, {"meson.build": "project('a', ['c', 'fortran'])"}, ["fortran"]),
        (_MESON, {"meson.build": "subdir('a')", "a/meson.build": "if x\nadd_languages('fortran')"}, ["fortran"]),
        (_MESON, {"meson.build": "project('a', 'c') # add_languages('fortran')", "tests/a.f90": ""}, []),
        (_MESON, {"meson.build": "subdir('.')\nsubdir('..')"}, []),
        (_CMAKE, {"CMakeLists.txt": "\ufeffPROJECT(a\r\n  LANGUAGES C Fortran)"}, ["fortran"]),
        (_CMAKE, {"CMakeLists.txt": 'project(a DESCRIPTION "Like Fortran or CUDA code" LANGUAGES C)'}, []),
        ("", {"setup.py": "sources = ['a.f90']"}, ["fortran"]),
        ("", {"setup.py": "classifiers = ['Programming Language :: Fortran']"}, []),
        (_MESON, {"meson.build": "project('a', 'cuda', version: run_command('v').stdout())"}, ["cuda"]),
        (_MESON, {"meson.build": "add_languages('cuda', required: get_option('gpu'))"}, []),
        (_CMAKE, {"CMakeLists.txt": "if(A)\nendif()\nenable_language(CUDA)"}, ["cuda"]),
        (_CMAKE, {"CMakeLists.txt": "check_language(CUDA)\nif(CMAKE_CUDA_COMPILER)\n enable_language(CUDA)"}, []),
        ("", {"setup.py": "if shutil.which('nvcc'): ...", "a.cu": "", "CMakeLists.txt": "project(a CUDA)"}, []),
    ],
)
def test_fortran_is_detected_where_it_may_be_used_and_cuda_only_where_it_must(plan, backend, files, found):
    assert list(plan(backend, files).language_versions) == found


@pytest.mark.parametrize(
    ("toolchain", "language", "version"),
    [("gcc=13", "fortran", "13"), ("gcc=13", "fortran=14", "14"), ("clang=20", "fortran", "")],
)
def test_fortran_follows_a_chosen_gcc(plan, toolchain, language, version):
    job = plan(_settings(toolchain=toolchain, languages=[language]))
    assert _packages(job).get("gfortran", "").partition("=")[2] == version


def test_the_cuda_config_adds_to_the_projects_languages(plan):
    job = plan(_settings(languages=["fortran", "cuda=12.9"]), configs=["cuda"])
    assert (job.label, job.language_versions) == ("cuda", {"fortran": "", "cuda": "12.9"})
    assert "--exclude libcuda.so.1" in commands.repair(job)["command"]
    with pytest.raises(SettingsError, match="no locked nvcc compiles for aarch64"):
        plan(configs=["cuda", "cross-compile"])


@pytest.mark.parametrize(
    ("said", "line"),
    [
        ("No CMAKE_Fortran_COMPILER could be found.", 'languages = ["detected", "fortran"]'),
        ("OSError: CUDA_HOME environment variable is not set.", 'languages = ["detected", "cuda"]'),
        ("unsupported GNU version! gcc versions later than 14 are not supported!", 'toolchain = "gcc=14"'),
    ],
)
def test_a_complaint_about_a_compiler_gets_the_line_to_add(plan, said, line):
    assert line in compiler_advice(said, plan())
    assert "languages" not in compiler_advice(said, plan(_settings(languages=["fortran", "cuda"])))
