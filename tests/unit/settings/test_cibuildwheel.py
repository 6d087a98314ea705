"""The contract with cibuildwheel: its table means here what it means to cibuildwheel itself."""

import json
import os
from importlib.resources import files

import pytest
from cibuildwheel import options

from truewheel.errors import SettingsError
from truewheel.plan import commands
from truewheel.plan.stack import Stack
from truewheel.platforms import BUILD_MACHINE
from truewheel.pythons import PYTHONS, Python
from truewheel.settings import cibuildwheel

SCHEMA = json.loads((files("cibuildwheel") / "resources/cibuildwheel.schema.json").read_text())["properties"]
STRUCTURE = {"inherit", "overrides", *options.PLATFORMS}
TRANSLATED = {"archs", "build-frontend", "manylinux-x86_64-image", "manylinux-aarch64-image"}

AS_LISTS = """
    [dependency-groups]
    checks = ["hypothesis"]
    [tool.cibuildwheel]
    build = ["cp31{1,2,3}-*", "cp314t-*"]
    skip = ["cp311-manylinux*", "*musllinux*"]
    test-skip = ["cp313-*"]
    before-all = ["./configure", "make"]
    before-build = ["rm -rf out"]
    before-test = ["echo one", "echo two"]
    test-command = ["pytest {project}/tests", "python -c 'import demo'"]
    test-requires = ["pytest >= 8", "tomli; python_version < '3.11'"]
    test-extras = ["test", "plots"]
    test-groups = ["checks"]
    test-sources = ["tests", "sample data"]
    test-environment = {MODE = "strict"}
    environment = {PATH = "$PATH:/extra", LEVEL = 2, WORDS = "a b"}
    config-settings = {"cmake.args" = ["-DA=1", "-DB=two words"], jobs = 2, fast = true}
"""
AS_TEXT = """
    [tool.cibuildwheel]
    build = "cp312-* cp313-*"
    test-skip = "*_x86_64"
    before-build = "make; make check"
    test-command = "pytest"
    test-requires = "pytest 'numpy >= 2'"
    test-extras = "test,plots"
    test-sources = "tests 'sample data'"
    environment = "A=1 B='$A' C=\\"$A\\""
    config-settings = "a=1 a=2 flag"
    repair-wheel-command = "auditwheel repair --exclude libcuda.so -w {dest_dir} {wheel}"
"""
WITH_OVERRIDES = """
    [tool.cibuildwheel]
    before-all = "everywhere"
    test-command = "pytest"
    test-requires = ["pytest"]
    environment = {A = "1", B = "1"}
    config-settings = {a = "1", b = "1"}
    [tool.cibuildwheel.linux]
    before-all = "on-linux"
    [tool.cibuildwheel.macos]
    before-build = "brew install gmp"
    [[tool.cibuildwheel.overrides]]
    select = "cp31{2,3}-*"
    inherit = {test-requires = "append", before-all = "prepend", environment = "append", config-settings = "append"}
    before-all = "first"
    test-requires = ["numpy"]
    environment = {B = "$B 2"}
    config-settings = {b = "2"}
    [[tool.cibuildwheel.overrides]]
    select = ["cp313-manylinux_x86_64"]
    test-command = ""
    environment = {C = "3"}
    inherit.repair-wheel-command = "append"
    repair-wheel-command = "ls {dest_dir}"
    [[tool.cibuildwheel.overrides]]
    select = "*-musllinux*"
    before-all = "apk add gmp"
"""


def their_options(folder):
    arguments = options.CommandLineArguments.defaults()
    arguments.package_dir = folder
    return options.Options("linux", arguments, env=os.environ)


VARIABLES = {
    "CIBW_BUILD": "cp31{2,3}-*",
    "CIBW_SKIP_LINUX": "*",
    "CIBW_BEFORE_ALL": "",
    "CIBW_BEFORE_TEST_MACOS": "brew",
    "CIBW_TEST_COMMAND": "plain",
    "CIBW_TEST_COMMAND_LINUX": "on-linux",
    "CIBW_TEST_REQUIRES": "'scipy >= 1'",
    "CIBW_ENVIRONMENT_LINUX": "D='4 5'",
    "CIBW_INHERIT": "test-requires",
}


@pytest.mark.parametrize(
    ("table", "variables"),
    [(AS_LISTS, {}), (AS_TEXT, {}), (WITH_OVERRIDES, {}), (WITH_OVERRIDES, VARIABLES), ("", VARIABLES)],
    ids=["lists", "text", "overrides", "variables", "only variables"],
)
@pytest.mark.parametrize("python", [Python(11), Python(12), Python(13), Python(14, True)], ids=str)
def test_values_are_those_that_cibuildwheel_reads(project, table, variables, python, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    opened, build = project(table), BUILD_MACHINE.identifier(python)
    ours, theirs = Stack(opened, []).resolve(python).settings, their_options(opened.folder).build_options(build)

    for name in ("before_all", "before_build", "before_test", "test_command", "config_settings"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.repair_wheel_command or "auditwheel repair -w {dest_dir} {wheel}") == theirs.repair_command
    assert [*ours.test_requires, *["hypothesis"] * len(ours.test_groups)] == theirs.test_requires
    assert ",".join(ours.test_extras) == theirs.test_extras.strip("[]")
    assert (list(ours.test_groups), list(ours.test_sources)) == (theirs.test_groups, theirs.test_sources)
    for name in ("environment", "test_environment"):
        assert list(getattr(ours, name)) == [(item.name, item.value) for item in getattr(theirs, name).assignments]
    is_built = cibuildwheel.selects(ours.build, build) and not cibuildwheel.selects(ours.skip, build)
    assert is_built == theirs.globals.build_selector(build)
    assert cibuildwheel.selects(ours.test_skip, build) != theirs.globals.test_selector(build)


def test_overrides_inherit_in_the_direction_that_they_name(resolve):
    settings = resolve(WITH_OVERRIDES, python=Python(12)).settings
    assert (settings.before_all, settings.before_build) == ("first && on-linux", "")
    assert settings.test_requires == ("pytest", "numpy")
    assert settings.config_settings == {"a": "1", "b": "2"}
    assert settings.repair_wheel_command == ""


def test_identifiers_are_ones_that_cibuildwheel_knows():
    known = (files("cibuildwheel") / "resources/build-platforms.toml").read_text()
    assert [python for python in PYTHONS if f'"{BUILD_MACHINE.identifier(python)}"' not in known] == []


def test_the_files_are_those_that_cibuildwheel_seeks():
    assert tuple(options.CONFIG_FILE_NAMES) == cibuildwheel.FILES


@pytest.mark.parametrize("option", sorted(SCHEMA.keys() - STRUCTURE - TRANSLATED))
def test_each_option_is_honoured_or_noted_or_of_another_platform(option):
    table = cibuildwheel.Table("here", {option: "a=b"})
    is_honoured = table.values(None) == {option: "a=b"}
    is_noted = any(note.startswith(f"here: '{option}' is ignored: ") for note in table.notes)
    assert [is_honoured, is_noted, option.startswith(("xbuild-", "pyodide-"))].count(True) == 1
    assert is_honoured or option == "test-runtime" or not option.startswith(("test-", "before-"))


def test_an_ignored_option_gets_one_note_and_has_no_effect(plan):
    job = plan("""
        [tool.cibuildwheel]
        archs = ["aarch64"]
        manylinux-x86_64-image = "manylinux2014"
        [tool.cibuildwheel.linux]
        archs = "s390x"
        [[tool.cibuildwheel.overrides]]
        select = "*"
        inherit.container-engine = "append"
        container-engine = "podman"
    """)
    assert [note.split("'")[1] for note in job.notes] == ["container-engine", "archs"]
    assert (job.settings.target, job.settings.glibc) == ("x86_64", "2.17")


def test_the_variables_that_count_are_named(plan, monkeypatch):
    for name in ("TEST_COMMAND", "TEST_COMMAND_LINUX", "BEFORE_ALL", "BEFORE_BUILD_MACOS", "CONTAINER_ENGINE"):
        monkeypatch.setenv(f"CIBW_{name}", "true")
    assert plan('[tool.truewheel]\nbefore-all = ""\nglibc = 2.17').notes == (
        "CIBW_CONTAINER_ENGINE is ignored: --sandbox chooses the sandbox",
        "using CIBW_TEST_COMMAND_LINUX",
        "CIBW_BEFORE_ALL is not used, since demo/pyproject.toml [tool.truewheel] sets 'before-all'",
    )


@pytest.mark.parametrize(
    ("image", "glibc"),
    [
        ("manylinux2014", "2.17"),
        ("manylinux_2_28", "2.28"),
        ("manylinux_2_34", "2.28"),
        ("images.test/pypa/manylinux_2_24_x86_64:2022", "2.17"),
        ("images.test:5000/manylinux2_28-builder@sha256:00", "2.28"),
        ("images.test/mine", "2.17"),
    ],
)
def test_an_image_chooses_a_glibc_that_is_no_newer(plan, image, glibc):
    assert plan(f'[tool.cibuildwheel]\nmanylinux-x86_64-image = "{image}"').settings.glibc == glibc


def test_the_image_is_that_of_the_build(plan, monkeypatch):
    table = '[[tool.cibuildwheel.overrides]]\nselect = "cp313-*"\nmanylinux-x86_64-image = "manylinux_2_28"'
    monkeypatch.setenv("CIBW_MANYLINUX_X86_64_IMAGE", "")
    assert "cibuildwheel's default is 2.28" in plan(table).notes[0]
    assert plan(table, python="3.13").settings.glibc == "2.28"
    assert plan(table, python="3.13", configs=["manylinux"]).settings.glibc == "2.17"
    assert plan(table, python="3.13", configs=["cross-compile"]).settings.glibc == "2.17"
    monkeypatch.setenv("CIBW_MANYLINUX_AARCH64_IMAGE", "manylinux_2_28")
    monkeypatch.setenv("CIBW_ARCHS_LINUX", "aarch64")
    assert (plan(table).settings.target, plan(table).settings.glibc) == ("aarch64", "2.28")


def test_an_image_older_than_any_glibc_is_refused_until_one_is_chosen(plan):
    table = '[tool.cibuildwheel]\nmanylinux-x86_64-image = "manylinux2010"'
    with pytest.raises(SettingsError, match=r"manylinux2010, with glibc 2\.12"):
        plan(table)
    assert plan(f"{table}\n[tool.truewheel]\nglibc = 2.17").settings.glibc == "2.17"


def test_the_frontends_arguments_reach_the_backend(plan):
    frontend = 'build-frontend = { name = "pip", args = ["-Ca=2", "--config-settings", "b=x y", "-v"] }'
    job = plan(f"[tool.cibuildwheel]\nconfig-settings.a = '1'\n{frontend}")
    assert job.settings.config_settings == {"a": ["1", "2"], "b": "x y"}
    assert "-v is ignored" in job.notes[0]


def test_the_environment_is_not_evaluated_on_the_host(plan, tmp_path):
    job = plan(f'[tool.cibuildwheel.environment]\nA = "$(touch {tmp_path}/ran)"\nB = "$HOME"')
    assert job.settings.environment == (("A", f'"$(touch {tmp_path}/ran)"'), ("B", '"$HOME"'))
    assert not (tmp_path / "ran").exists()


def test_placeholders_are_filled_and_other_braces_stay(plan):
    job = plan("""
        [tool.cibuildwheel]
        before-build = "sh {package}/prepare.sh ${HOME} {a,b}"
        test-command = "check {wheel} {project}/tests && awk '{print $1}'"
        repair-wheel-command = "fix {wheel} {dest_dir}"
        config-settings = {args = ["-I{project}/include", "-g"]}
    """)
    assert commands.hooks(job) == {"before-build": "sh /project/prepare.sh ${HOME} {a,b}"}
    assert commands.test_command(job, "a.whl") == "check /opt/truewheel/wheels/a.whl /project/tests && awk '{print $1}'"
    assert commands.repair(job)["command"] == "fix {wheel} /job/wheel"
    assert commands.config_settings(job) == {"args": ["-I/project/include", "-g"]}


def test_a_file_of_its_own_replaces_the_table_in_pyproject(resolve):
    own = {"cibuildwheel.toml": b'\xef\xbb\xbf[tool.cibuildwheel]\r\ntest-command = """\r\na\r\nb"""\r\n'}
    settings = resolve('[tool.cibuildwheel]\nbefore-all = "hidden"', own).settings
    assert (settings.test_command, settings.before_all) == ("a\nb", "")


def test_a_file_of_its_own_without_the_table_is_refused(resolve):
    with pytest.raises(SettingsError, match=r"demo/cibuildwheel.toml has no \[tool.cibuildwheel\]"):
        resolve("", {"cibuildwheel.toml": 'test-command = "pytest"'})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('test-comand = "x"', "'test-comand'.*'test-command'"),
        ('linux.befor-all = "x"', "'befor-all'.*'before-all'"),
        ('overrides = [{select = "*", test-require = "x"}]', "'test-require'.*'test-requires'"),
        ('overrides = [{test-command = "x"}]', "'select' must be set"),
        ('overrides = [{select = "*", inherit = {skip = "after"}}]', "'inherit' must"),
        ("overrides = {select = '*'}", "'overrides' a list of tables"),
        ("linux = 1", "'linux' must be tables"),
        ("test-command = {a = 1}", "'test-command': .*doesn't accept a table"),
        ("test-command = 1.5", "'test-command': it must be text"),
        ("environment = ['A=1']", "'environment': .*doesn't accept a list"),
        ("environment = 'A=\"1'", "'environment': cannot read"),
    ],
)
def test_an_error_names_the_file_and_the_option(resolve, text, message):
    with pytest.raises(SettingsError, match=rf"^demo/pyproject.toml \[tool.cibuildwheel\].*{message}"):
        resolve(f"[tool.cibuildwheel]\n{text}", python=Python(12))


def test_the_repair_cannot_be_turned_off_and_a_note_says_so(plan):
    job = plan('[tool.cibuildwheel.linux]\nrepair-wheel-command = ""')
    assert commands.repair(job)["command"].startswith("auditwheel repair")
    assert "an empty 'repair-wheel-command' is ignored" in job.notes[0]
