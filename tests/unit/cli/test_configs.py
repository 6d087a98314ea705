"""`truewheel configs`."""

import json
import subprocess
import sys

import pytest


def rows_of(result, key):
    return [row for row in result.rows if row.startswith(f"{key} ")]


def test_the_list_works_outside_any_project():
    out = subprocess.check_output([sys.executable, "-m", "truewheel", "configs"], text=True)
    names = {line.split()[0] for line in out.splitlines() if line.strip()}
    assert names >= {"manylinux", "manylinux_2_28", "release", "avx", "avx2", "debug"}


def test_the_list_holds_a_projects_own_configs(cli, project):
    files = {"build_configs/mine.toml": 'description = "With [bold]care"', "build_configs/._mine.toml": b"\0\5\xff"}
    result = cli("configs", folder=project("", files).folder)
    assert (result.status, rows_of(result, "mine")) == (0, ["mine With [bold]care build_configs/mine.toml"])


@pytest.mark.parametrize("names", [["release", "avx2"], ["release,avx2"]])
def test_each_value_comes_with_its_origin(cli, names):
    result = cli("configs", *names)
    assert result.status == 0
    assert set(result.rows) >= {
        'cpu "avx2" built-in build_configs/avx2.toml',
        'label "avx2" built-in build_configs/avx2.toml',
        'glibc "2.17" built-in build_configs/manylinux.toml',
        "strip true built-in build_configs/release.toml",
    }


def test_only_what_still_counts_is_shown(cli, project):
    pyproject = """
        [tool.truewheel]
        cflags = "-a"
        before-all = "old"
        environment = {A = "1", B = "1", C = "1"}
        config-settings = {a = "1", b = "1", c = "1"}
    """
    mine = 'cflags = "-b"\nbefore-all = "new"\nenvironment = {B = "2", C = "1"}\nconfig-settings = {b = "2", c = "1"}'
    result = cli("configs", "mine", folder=project(pyproject, {"build_configs/mine.toml": mine}).folder)
    low, high = "pyproject.toml [tool.truewheel]", "build_configs/mine.toml"
    assert rows_of(result, "cflags") == [f'cflags ["-a"] {low}', f'cflags ["-b"] {high}']
    assert rows_of(result, "before-all") == [f'before-all "new" {high}']
    assert rows_of(result, "environment") == [f'environment A="1" {low}', f'environment B="2" {high}']
    assert rows_of(result, "config-settings") == [f'config-settings a = "1" {low}', f'config-settings b = "2" {high}']
    assert (result.out.count('C="1"'), result.out.count('c = "1"')) == (1, 1)


def test_a_python_applies_its_overrides_and_ignored_options_are_noted(cli, project):
    project('[tool.cibuildwheel]\ncontainer-engine = "podman"\noverrides = [{select = "cp313-*", before-all = "make"}]')
    assert rows_of(cli("configs", "release", "--source", "demo"), "before-all") == []
    result = cli("configs", "release", "--source", "demo", "--python", "3.13")
    assert rows_of(result, "before-all") == ['before-all "make" demo/pyproject.toml [tool.cibuildwheel]']
    assert "'container-engine' is ignored" in result.err


def test_a_wrong_name_is_wrong_usage(cli):
    result = cli("configs", "relaese")
    assert (result.status, result.out) == (2, "")
    assert result.err == "error: there is no config 'relaese'\n  hint: did you mean 'release'?\n"


def test_the_schema_is_json(cli):
    assert "test-command" in json.loads(cli("configs", "--schema").out)["properties"]
