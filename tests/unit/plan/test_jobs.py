"""The choice of Pythons, and what a job holds."""

import subprocess
import sys

import pytest

from truewheel.errors import SettingsError
from truewheel.plan import commands
from truewheel.plan.jobs import plan_jobs
from truewheel.platforms.architectures import X86_64
from truewheel.platforms.manylinux import Manylinux
from truewheel.pythons import PYTHONS, Python
from truewheel.source.project import open_project

UP_TO_313 = 'requires-python = ">=3.11,<3.14"\n'


def chosen(project, pythons=(), **options):
    return " ".join(str(job.python) for job in plan_jobs(project, [], pythons, **options))


@pytest.mark.parametrize(
    ("pyproject", "pythons", "expected"),
    [
        ("", ["3.13", "3.10", "cp313"], "3.10 3.13"),
        ("", ["3.15", "3.14t", "3.14"], "3.14 3.14t 3.15"),
        (UP_TO_313, ["all"], "3.11 3.12 3.13"),
        ('requires-python = "==3.14.*"', ["all"], "3.14 3.14t"),
        ('requires-python = "~=3.11.4"', ["all"], "3.11"),
        (UP_TO_313 + '[tool.cibuildwheel]\nskip = "cp312-* pp* *musllinux*"', ["all"], "3.11 3.13"),
        ('[tool.cibuildwheel]\nbuild = "cp3{10,14}-manylinux_x86_64"', ["all"], "3.10 3.14"),
        ('[tool.cibuildwheel]\nbuild = "cp310-*"\nskip = "cp312-*"', ["3.12"], "3.12"),
        ('[tool.cibuildwheel]\nbuild = "cp310-*"', ["all", "3.12"], "3.10 3.12"),
        ("[tool.truewheel]\npython = [3.10, 3.13]", [], "3.10 3.13"),
        ("[tool.truewheel]\npython = 3.10", ["3.11"], "3.11"),
        ("", [], f"3.{sys.version_info.minor}"),
    ],
)
def test_choice_of_pythons(project, pyproject, pythons, expected):
    assert chosen(project(pyproject), pythons) == expected


def test_all_is_the_default_of_a_lock_unless_the_project_names_its_pythons(project):
    assert chosen(project(), default_all=True).split() == list(map(str, PYTHONS))
    assert chosen(project("[tool.truewheel]\npython = 3.10"), default_all=True) == "3.10"


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "from setuptools import setup\nsetup(python_requires='==3.13.*')"},
        {"setup.py": "", "setup.cfg": "[options]\npython_requires = ==3.13.*"},
        {"setup.py": "setup(python_requires=computed())", "PKG-INFO": "Name: a\nRequires-Python: ==3.13.*\n"},
    ],
)
def test_requires_python_is_found_outside_pyproject(write, tmp_path, files):
    assert chosen(open_project(write(files), tmp_path), ["all"]) == "3.13"


@pytest.mark.parametrize(
    ("pyproject", "python", "message", "hint"),
    [
        (UP_TO_313, "3.10", "demo requires Python >=3.11,<3.14, which excludes 3.10", "3.11, 3.12, 3.13"),
        ('[tool.cibuildwheel]\nbuild = "*-win*"', "all", "leave no Python", "--python"),
        ('requires-python = "3.9+"', "3.12", "Requires-Python, '3.9+', is not valid", ""),
        ('[tool.cibuildwheel]\nskip = "cp{1..99999}"', "all", "cannot expand the pattern 'cp{1..99999}'", ""),
        ("", "2.7", "there is no Python '2.7'", "3.12"),
    ],
)
def test_an_impossible_choice_is_explained(project, pyproject, python, message, hint):
    with pytest.raises(SettingsError) as caught:
        chosen(project(pyproject), [python])
    assert message in caught.value.message
    assert hint in caught.value.hint


def test_names(plan, write):
    assert plan().name == "cp312-x86_64-release"
    assert plan(configs=["release", "avx2"]).name == "cp312-x86_64-release+avx2"
    write({"mine.toml": 'extends = ["debug", "avx2"]'}, "some")
    job = plan(configs=["some/mine.toml"], python="3.14t")
    assert (job.name, job.label, job.identifier) == ("cp314t-x86_64-mine", "avx2.debug", "cp314t-manylinux_x86_64")


def test_each_job_gets_the_overrides_and_the_test_skip_of_its_python(project):
    pyproject = """
        [tool.cibuildwheel]
        test-command = "pytest"
        test-requires = "pytest"
        test-skip = "cp311-*"
        overrides = [{select = "cp313-*", test-requires = "nose"}]
    """
    jobs = plan_jobs(project(pyproject), [], ["3.11", "3.12", "3.13"])
    assert [(job.runs_tests, job.test_needs.requirements) for job in jobs] == [
        (False, ()),
        (True, ("pytest",)),
        (True, ("nose",)),
    ]


def test_tests_need_a_command_and_can_be_turned_off(plan):
    assert not plan().runs_tests
    assert not plan('[tool.truewheel]\ntest-command = "pytest"', tests=False).runs_tests


@pytest.mark.parametrize(
    ("pyproject", "files"),
    [
        ("", {"setup.py": "Extension('a', py_limited_api=True)"}),
        ("[tool.scikit-build]\nwheel.py-api = 'cp310'", {}),
        ("[tool.meson-python]\nlimited-api = true", {}),
    ],
)
def test_a_stable_abi_wheel_may_be_shared_with_each_python_that_has_such_an_abi(plan, pyproject, files):
    assert not plan().may_share_wheel
    assert plan(pyproject, files).may_share_wheel
    assert not plan(pyproject, files, python="3.14t").may_share_wheel
    assert Python(15, free_threaded=True).has_stable_abi


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("tests", "pytest /project/python/tests"), ("python/tests", "pytest /project/python/tests")],
)
def test_the_project_placeholder_of_a_subfolder_is_where_its_paths_exist(project, commit, write, folder, expected):
    pyproject = f'[tool.cibuildwheel]\ntest-command = "pytest {{project}}/{folder}"'
    project(pyproject, {"tests/test_a.py": ""}, "repo/python")
    commit(write({}, "repo"))
    [job] = plan_jobs(project(pyproject, folder="repo/python"), [], ["3.12"])
    assert (commands.test_command(job, "a.whl"), job.package_path) == (expected, "/project/python")


@pytest.mark.parametrize(
    ("config", "platform", "strips"),
    [("release", "2_17", True), ("manylinux_2_28", "2_28", True), ("debug", "2_17", False)],
)
def test_the_repair_command_follows_the_config(plan, config, platform, strips):
    words = commands.repair(plan(configs=[config]))["command"].split()
    assert words[words.index("--plat") + 1] == f"manylinux_{platform}_x86_64"
    assert ("--strip" in words) == strips


def test_a_build_gets_nothing_of_the_hosts_environment_and_no_cflags(plan, monkeypatch):
    for name in ("CFLAGS", "SOURCE_DATE_EPOCH", "HOME", "LANG"):
        monkeypatch.setenv(name, "from-the-host")
    variables = commands.build_variables(plan(configs=["avx2"]), 2)
    assert "from-the-host" not in str(variables)
    assert not {"CFLAGS", "CXXFLAGS", "LDFLAGS"} & variables.keys()
    assert variables["SOURCE_DATE_EPOCH"] == "1577836800"


@pytest.mark.parametrize(
    ("tag", "python", "glibc", "installs"),
    [
        ("cp312-cp312-manylinux2014_x86_64", Python(12), "2.17", True),
        ("cp312-cp312-manylinux_2_28_x86_64", Python(12), "2.17", False),
        ("cp312-cp312-manylinux_2_24_x86_64", Python(12), "2.28", True),
        ("cp312-cp312-musllinux_1_2_x86_64", Python(12), "2.28", False),
        ("cp312-cp312-manylinux2014_aarch64", Python(12), "2.17", False),
        ("cp312-cp312-manylinux1_x86_64", Python(13), "2.17", False),
        ("cp311-abi3-manylinux1_x86_64", Python(14), "2.17", True),
        ("cp311-abi3-manylinux1_x86_64", Python(10), "2.17", False),
        ("cp311-abi3-manylinux1_x86_64", Python(14, True), "2.17", False),
        ("py2.py3-none-any", Python(14, True), "2.17", True),
    ],
)
def test_which_wheels_an_interpreter_installs(tag, python, glibc, installs):
    assert bool(Manylinux.of(X86_64, glibc).rank(f"a-1-{tag}.whl", python)) == installs


def test_all_names_the_versions_that_it_leaves_out(project):
    opened = project('requires-python = ">=3.8"\n[tool.truewheel]\nskip = "cp310-* cp3??t-*"')
    assert [note for note in plan_jobs(opened, ["cross-compile"], ["all"])[0].notes if "'all'" in note] == [
        "'all' leaves out Python 3.8, 3.15: truewheel has no such interpreter for aarch64",
        "'all' leaves out Python 3.10, 3.14t: 'build' and 'skip' say so",
    ]


@pytest.mark.parametrize(
    ("command", "fails"),
    [
        ("false | tee /dev/null", True),
        ("false || false |& tee -a /dev/null && true", True),
        ("true 2>&1 | tee /dev/null", False),
        ("yes | head -1 | tee /dev/null", False),
        ("false; true", False),
        ("false\ntrue", True),
        ("false\ntest $? = 1", False),
        ("false || true\n! false\ntrue", False),
    ],
)
def test_no_tee_or_later_line_hides_the_failure_of_a_test_command(plan, command, fails):
    job = plan(f"[tool.truewheel]\ntest-command = '''{command}'''\nafter-test = '''{command}'''")
    for text in (commands.test_command(job, "a.whl"), commands.after_tests(job, "a.whl")["after-test"]):
        assert bool(subprocess.run(["bash", "-c", text], capture_output=True).returncode) == fails
