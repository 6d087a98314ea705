"""What jobs for musllinux and Windows are given, and what they refuse."""

import pytest

from truewheel.errors import SettingsError
from truewheel.locks import toolchains
from truewheel.plan import commands
from truewheel.platforms import BUILD_MACHINE, NEWEST
from truewheel.pythons import PYTHONS
from truewheel.roots.layouts import build_layout, runtime_layout
from truewheel.roots.recipes import part_name

_STACKS = {
    "musllinux": "musllinux_1_2_x86_64",
    "musllinux,cross-compile": "musllinux_1_2_aarch64",
    "windows": "win_amd64",
}
_TABLE = """
    [build-system]
    requires = ["a; sys_platform == 'win32'", "b; sys_platform == 'linux'"]
    [tool.cibuildwheel]
    test-command = "pytest {project}"
    test-requires = ["c; os_name == 'nt'"]
    linux.before-all = "echo linux"
    windows.before-all = "echo 'windows'"
    windows.repair-wheel-command = "delvewheel repair --exclude A.dll;b.dll -w {dest_dir} {wheel}"
    [[tool.cibuildwheel.overrides]]
    select = "*-musllinux*"
    before-all = "apk add zlib-dev swig"
"""


@pytest.mark.parametrize("stack", _STACKS)
def test_each_part_that_a_job_with_rust_needs_is_locked(plan, stack):
    job = plan('[tool.truewheel]\nlanguages = ["rust"]', configs=stack.split(","))
    assert (job.target.tag, job.target.rank(f"a-1-cp312-cp312-{_STACKS[stack]}.whl", job.python) > 0) == (
        _STACKS[stack],
        True,
    )
    assert not job.target.rank(f"a-1-cp312-cp312-manylinux_2_17_{job.target.arch.name}.whl", job.python)
    for name in (*build_layout(job).toolchains, *runtime_layout(job, job.target).toolchains):
        assert part_name(toolchains.read_lock(name), toolchains.read_lock).startswith(name)


@pytest.mark.parametrize("python", PYTHONS, ids=str)
def test_musl_has_every_python_that_manylinux_has(python):
    for name in ("musllinux_x86_64", "musllinux_aarch64"):
        assert toolchains.read_lock(NEWEST[name].part(python.part)).python_version.startswith(f"3.{python.minor}.")
    assert BUILD_MACHINE.part(python.part) in toolchains.names()


@pytest.mark.parametrize(
    ("platform", "part", "source"), [("musllinux_x86_64", "musl", "musl"), ("win_amd64", "wine", "wine64")]
)
def test_the_version_that_reports_give_is_the_locked_one(platform, part, source):
    (pin,) = (pin for pin in toolchains.read_lock(part).files if pin.name == source)
    assert pin.version.startswith(NEWEST[platform].libc.version)


def test_a_part_is_made_again_when_one_that_it_needs_changes():
    def other(name):
        return toolchains.read_lock("gcc" if name == "gcc-14" else name)

    lock = toolchains.read_lock("python-3.13-musl")
    assert part_name(lock, other) != part_name(lock, toolchains.read_lock)


def test_windows_gets_its_own_markers_table_and_shell(plan):
    job = plan(_TABLE, {"CMakeLists.txt": ""}, configs=["windows"])
    assert (job.build_needs.target, job.build_needs.requirements) == ("win_amd64", ("a", "cmake", "ninja"))
    assert job.test_needs.requirements == ("c",)
    assert commands.hooks(job)["before-all"].startswith("cmd /c 'echo ")
    assert commands.test_command(job, "w") == "cmd /c 'pytest Z:/project'"
    assert commands.repair(job)["command"] == "delvewheel repair --exclude A.dll:b.dll -w /job/wheel {wheel}"
    assert commands.excluded_libraries(job) == ["a.dll", "b.dll"]


def test_a_repair_command_for_linux_does_not_reach_windows(plan):
    job = plan(
        '[tool.truewheel]\nrepair-wheel-command = "auditwheel repair -w {dest_dir} {wheel}"', configs=["windows"]
    )
    assert commands.repair(job)["command"].startswith("delvewheel repair")


def test_musllinux_builds_with_glibcs_wheels_and_tests_with_its_own(plan):
    job = plan(_TABLE, configs=["musllinux"])
    assert (job.build_needs.target, job.test_needs.target) == ("x86_64", "musllinux_x86_64")
    assert (job.build_needs.requirements, list(job.build_packages)) == (("b",), ["build-tools"])


@pytest.mark.parametrize(
    ("stack", "settings", "problem", "way_round"),
    [
        ("musllinux", 'system-packages = ["yaml"]', "built for glibc", "before-all"),
        ("musllinux", 'before-all = "apk add yaml-dev"', "apk is asked for yaml", "before-all"),
        ("musllinux,clang", "", "sets 'toolchain'", "manylinux"),
        ("windows", 'toolchain = "gcc=13"', "sets 'toolchain'", "manylinux"),
        ("windows,asan", "", "sets 'sanitizers'", "one or the other"),
        ("windows,cross-compile", "", "win_arm64", "one or the other"),
        ("windows", 'languages = ["fortran"]', "no locked gfortran compiles for win_amd64", "another target"),
    ],
)
def test_what_a_system_cannot_have_is_refused_with_the_way_round(plan, stack, settings, problem, way_round):
    with pytest.raises(SettingsError, match=problem) as caught:
        plan(f"[tool.truewheel]\n{settings}", configs=stack.split(","))
    assert way_round in caught.value.hint
