"""The contract with cibuildwheel: its table means here what it means to cibuildwheel itself."""

import json
from importlib.resources import files

import pytest
from cibuildwheel import options

from truewheel.errors import SettingsError
from truewheel.plan import commands
from truewheel.plan.stack import Stack, identifier
from truewheel.pythons import PYTHONS, Python
from truewheel.settings import cibuildwheel

SCHEMA = json.loads((files("cibuildwheel") / "resources/cibuildwheel.schema.json").read_text())["properties"]
STRUCTURE = {"inherit", "overrides", *options.PLATFORMS}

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
    return options.Options("linux", arguments, env={})


@pytest.mark.parametrize("table", [AS_LISTS, AS_TEXT, WITH_OVERRIDES], ids=["lists", "text", "overrides"])
@pytest.mark.parametrize("python", [Python(11), Python(12), Python(13), Python(14, True)], ids=str)
def test_values_are_those_that_cibuildwheel_reads(project, table, python):
    opened, build = project(table), identifier(python, "x86_64")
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
    assert [python for python in PYTHONS if f'"{identifier(python, "x86_64")}"' not in known] == []


def test_the_files_are_those_that_cibuildwheel_seeks():
    assert tuple(options.CONFIG_FILE_NAMES) == cibuildwheel.FILES


@pytest.mark.parametrize("option", sorted(SCHEMA.keys() - STRUCTURE))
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
        manylinux-x86_64-image = "manylinux1"
        [tool.cibuildwheel.linux]
        archs = "s390x"
        [[tool.cibuildwheel.overrides]]
        select = "*"
        inherit.container-engine = "append"
        container-engine = "podman"
    """)
    assert [note.split("'")[1] for note in job.notes] == ["archs", "manylinux-x86_64-image", "container-engine"]
    assert (job.settings.target, job.settings.glibc) == ("x86_64", "2.17")


def test_cibw_variables_are_not_read(plan, monkeypatch):
    for name in ("TEST_COMMAND", "TEST_COMMAND_LINUX", "BEFORE_ALL", "INHERIT", "PROJECT_REQUIRES_PYTHON"):
        monkeypatch.setenv(f"CIBW_{name}", "from-the-host")
    settings = plan('[tool.cibuildwheel]\ntest-command = "pytest"').settings
    assert (settings.test_command, settings.before_all) == ("pytest", "")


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
    assert commands.repair_command(job) == "fix {wheel} /job/wheel"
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
    assert commands.repair_command(job).startswith("auditwheel repair")
    assert "an empty 'repair-wheel-command' is ignored" in job.notes[0]
