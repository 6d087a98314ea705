"""What the platforms and the languages answer about a job."""

import pytest

from truewheel import platforms
from truewheel.languages import sanitizers
from truewheel.locks import toolchains
from truewheel.roots.layouts import build_layout, runtime_layout


@pytest.mark.parametrize(
    ("config", "tag", "is_cross"),
    [
        ("release", "manylinux_2_17_x86_64", False),
        ("manylinux_2_28", "manylinux_2_28_x86_64", False),
        ("cross-compile", "manylinux_2_17_aarch64", True),
    ],
)
def test_a_job_builds_on_one_platform_for_its_target(plan, config, tag, is_cross):
    machines = plan(configs=[config]).machines
    assert (machines.build, machines.target.tag, machines.is_cross) == (platforms.BUILD_MACHINE, tag, is_cross)
    assert machines.target.accepted_tags[0] == tag
    assert machines.target.markers["platform_machine"] == tag.split("_", 3)[3]


def test_a_closer_wheel_ranks_higher_and_one_that_does_not_install_not_at_all(plan):
    job = plan()

    def ranks(*tags):
        return [job.target.rank(f"a-1-{tag}.whl", job.python) for tag in tags]

    own, older = ranks("cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux1_x86_64")
    stable, pure = ranks("cp310-abi3-manylinux1_x86_64", "py3-none-any")
    assert own > older > stable > pure > 0
    others = ("manylinux_2_28_x86_64", "manylinux2014_aarch64", "musllinux_1_2_x86_64")
    assert ranks("cp313-abi3-manylinux1_x86_64", *(f"cp312-cp312-{it}" for it in others)) == [0, 0, 0, 0]


@pytest.mark.parametrize("configs", ["release", "clang", "asan", "cross-compile", "cross-compile,manylinux_2_28"])
def test_every_root_is_of_locked_parts_and_only_sanitizers_bring_a_compiler_to_the_tests(plan, configs):
    job = plan(configs=configs.split(","))
    build, runtime = build_layout(job).toolchains, runtime_layout(job, job.target).toolchains
    compiler = job.target.part(job.compiler.name)
    assert {*build, *runtime} <= set(toolchains.names())
    assert {compiler, job.target.system_part, job.python_part} <= set(build)
    assert (compiler in runtime) == (configs == "asan")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("release", {"CC": "gcc", "CXX": "g++"}),
        ("clang", {"CC": "clang", "CXX": "clang++"}),
        (
            "cross-compile",
            {"CC": "gcc", "CXX": "g++"}
            | {"CC_FOR_BUILD": "x86_64-conda-linux-gnu-gcc", "CXX_FOR_BUILD": "x86_64-conda-linux-gnu-g++"},
        ),
    ],
)
def test_each_language_names_its_compiler(plan, config, expected):
    job = plan(configs=[config])
    assert {name: value for it in job.languages for name, value in it.variables(job).items()} == expected


def test_a_level_of_optimisation_is_a_default_and_a_debuggers_wins(plan):
    def places(config):
        job = plan("[tool.truewheel]\ncflags = ['-DC']\ncxxflags = ['-DCXX']", configs=[config])
        c, cxx = (language.flags(job) for language in job.languages)
        assert (c["last"][-1], cxx["last"][-1]) == ("-DC", "-DCXX")
        return [place for place, flags in c.items() if f"-O{job.settings.optimization}" in flags]

    assert (places("release"), places("debug")) == (["first"], ["last"])


@pytest.mark.parametrize(("configs", "count"), [(["release"], 0), (["asan"], 2), (["clang", "asan"], 1)])
def test_tests_preload_each_sanitizer_that_has_a_library_of_its_own(plan, configs, count):
    preloaded = sanitizers.test_variables(plan(configs=configs)).get("LD_PRELOAD", "")
    assert preloaded.count("/lib/lib") == count
