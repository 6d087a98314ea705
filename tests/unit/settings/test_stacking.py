"""Precedence, `extends`, and where configs are found."""

import pytest

from truewheel.errors import SettingsError
from truewheel.plan.stack import Stack


def configs(**texts):
    return {f"build_configs/{name}.toml": text for name, text in texts.items()}


def test_the_defaults_are_manylinux_and_release(resolve):
    resolved = resolve()
    settings = resolved.settings
    assert (settings.target, settings.glibc, settings.cpu, settings.label) == ("x86_64", "2.17", "baseline", ())
    assert (settings.optimization, settings.strip, settings.debug_info) == ("3", True, False)
    assert resolved.origin("glibc").endswith("/manylinux.toml")
    assert resolved.origin("strip").endswith("/release.toml")
    assert resolved.origin("cflags") == "default"


def test_layers_apply_in_their_order_of_precedence(resolve):
    pyproject = """
        [tool.truewheel]
        extends = "shared"
        test-requires = "own"
        [tool.cibuildwheel]
        test-requires = "cibw"
    """
    files = configs(
        shared='test-requires = "shared"',
        base='test-requires = "base"',
        first='test-requires = "first"',
        second='test-requires = "second"\nextends = ["base"]',
    )
    settings = resolve(pyproject, files, ["first", "second"]).settings
    assert settings.test_requires == ("cibw", "shared", "own", "first", "base", "second")


def test_the_python_flag_wins_over_every_file(project):
    opened = project('[tool.truewheel]\npython = "3.10"', configs(mine='python = "3.11"'))
    assert Stack(opened, ["mine"]).resolve().settings.python == ("3.11",)
    resolved = Stack(opened, ["mine"], ["3.13"]).resolve()
    assert (resolved.settings.python, resolved.origin("python")) == (("3.13",), "--python")


def test_lists_of_flags_and_packages_append_tables_merge_and_all_else_replaces(resolve):
    low = """
        cflags = "-a"
        build-tools = "swig"
        config-settings = {kept = "1", changed = ["1"]}
        environment = {KEPT = "1", CHANGED = "$(false)", GROWN = "1"}
        before-all = "low"
        test-sources = ["low"]
        skip = "low"
    """
    high = """
        cflags = "-b"
        build-tools = "bison"
        config-settings = {changed = ["2"]}
        environment = {CHANGED = "2", GROWN = "$GROWN 2"}
        before-all = ""
        test-sources = ["high"]
        skip = []
    """
    settings = resolve("", configs(low=low, high=high), ["low", "high"]).settings
    assert (settings.cflags, settings.build_tools) == (("-a", "-b"), ("swig", "bison"))
    assert settings.config_settings == {"kept": "1", "changed": ["2"]}
    assert settings.environment == (("KEPT", '"1"'), ("GROWN", '"1"'), ("CHANGED", '"2"'), ("GROWN", '"$GROWN 2"'))
    assert (settings.before_all, settings.test_sources, settings.skip) == ("", ("high",), ())


@pytest.mark.parametrize(
    ("names", "level"), [(["release", "debug"], "0"), (["debug", "release"], "3"), (["debug", "release", "debug"], "0")]
)
def test_the_later_config_wins(resolve, names, level):
    assert resolve(configs=names).settings.optimization == level


def test_labels_join_in_sorted_order(resolve):
    assert resolve(configs=["debug", "avx2", "debug"]).settings.label == ("avx2", "debug")


def test_a_config_that_two_others_extend_adds_its_flags_once(resolve):
    files = configs(base='cflags = "-base"', left='extends = "base"', right='extends = "base"')
    assert resolve("", files, ["left", "right"]).settings.cflags == ("-base",)


def test_a_file_extends_files_beside_itself(resolve, write):
    write(
        {"a.toml": 'extends = "sub/b.toml, avx"', "sub/b.toml": 'extends = "c.toml"', "sub/c.toml": "strip = false"},
        "x",
    )
    settings = resolve(configs=["x/a.toml"]).settings
    assert (settings.strip, settings.cpu) == (False, "avx")


def test_a_config_can_extend_each_namesake_that_it_hides(write, commit, project):
    write(configs(avx2='extends = "avx2"\ncflags = "-top"', only_top="strip = false"), "repo")
    write(configs(avx2='extends = "avx2"\ncflags = "-own"'), "repo/pkg")
    commit(write({}, "repo"))
    settings = Stack(project(folder="repo/pkg"), ["avx2", "only_top"]).resolve().settings
    assert (settings.cpu, settings.cflags, settings.strip) == ("avx2", ("-top", "-own"), False)


def test_a_projects_release_replaces_the_default_one(resolve):
    assert resolve("", configs(release="optimization = 2")).settings.optimization == "2"


@pytest.mark.parametrize(
    ("files", "cycle"),
    [
        (configs(a='extends = "a"'), "a -> a"),
        (configs(a='extends = "b"', b='extends = "c"', c='extends = "b.toml"'), "a -> b -> c -> b"),
    ],
)
def test_a_cycle_is_spelt_out(resolve, files, cycle):
    with pytest.raises(SettingsError, match=f"extend each other: {cycle}$"):
        resolve("", files, ["a"])


@pytest.mark.parametrize(
    ("pyproject", "name", "message", "nearest"),
    [
        ("", "relase", "there is no config 'relase'", "release"),
        ("", "typo.toml", "there is no config file typo.toml", "typo"),
        ("", "orphan", "demo/build_configs/orphan.toml: 'extends': there is no config 'debg'", "debug"),
        ("", "typo", "demo/build_configs/typo.toml: unknown setting 'cxflags'", "cxxflags"),
        ("[tool.truewheel]\nstirp = true", "avx", "demo/pyproject.toml [tool.truewheel]: unknown setting", "strip"),
        ("[tool.truewheel]\nextends = 'avx3'", "avx", "demo/pyproject.toml [tool.truewheel]: 'extends'", "avx"),
    ],
)
def test_a_wrong_name_is_reported_with_its_place_and_the_nearest_one(resolve, pyproject, name, message, nearest):
    with pytest.raises(SettingsError) as caught:
        resolve(pyproject, configs(orphan='extends = "debg"', typo='cxflags = "-g"'), [name])
    assert caught.value.message.startswith(message)
    assert f"'{nearest}'" in caught.value.hint


def test_the_projects_settings_must_be_a_table(resolve):
    with pytest.raises(SettingsError, match=r"\[tool.truewheel\] must be a table"):
        resolve("[[tool.truewheel]]\nstrip = true")


@pytest.mark.parametrize("heading", ["truewheel", "tool.TrueWheel", "tool.true-wheel", "tool.truewheels"])
def test_a_misspelt_heading_is_not_ignored(resolve, heading):
    with pytest.raises(SettingsError, match=rf"demo/pyproject.toml: unknown table \[{heading}\]") as caught:
        resolve(f"[{heading}]\nstrip = false")
    assert "'tool.truewheel'" in caught.value.hint


def test_the_tables_of_other_tools_are_left_alone(resolve):
    tables = "".join(f"[tool.{name}]\nstrip = false\n" for name in ("wheel", "auditwheel", "repairwheel", "delvewheel"))
    assert resolve(tables).settings.strip
