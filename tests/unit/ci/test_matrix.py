"""From a matrix to its cells."""

import cProfile
import pstats

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from truewheel.ci.cells import shard
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import read_matrix
from truewheel.source.project import open_project

_PROJECT = '[project]\nname = "demo"\nrequires-python = ">=3.12"\n'
_WITH = "python = 3.12\n[[include]]\n"


@pytest.fixture
def listed(write, cli):
    def listed(matrix, *flags, files=None):
        folder = write({"pyproject.toml": _PROJECT, "ci/m.toml": matrix, **(files or {})})
        return cli("ci", "list", "m", *flags, folder=folder)

    return listed


def _names(done):
    return [row.split()[0] for row in done.rows]


def test_stacks_cross_pythons_with_include_exclude_and_allowed_failures(listed):
    matrix = """
        configs = ["release", "release, avx2", ["release", "cross-compile"]]
        python = [3.15, "3.12"]
        exclude = [{ configs = "cross-compile", python = "3.15" }, "cp312-*+avx2"]
        allow-failure = [{ python = "3.15" }]
        include = [{ config = "asan", python = 3.13, allow-failure = true }, { platform = "windows", python = "3.12" }]
    """
    assert listed(matrix).rows == [
        "cp312-x86_64-release cp312-manylinux_x86_64",
        "cp315-x86_64-release cp315-manylinux_x86_64 (may fail)",
        "cp315-x86_64-release+avx2 cp315-manylinux_x86_64+avx2 (may fail)",
        "cp312-aarch64-release+cross-compile cp312-manylinux_aarch64",
        "cp313-x86_64-asan cp313-manylinux_x86_64+asan (may fail)",
        "cp312-windows cp312-win_amd64 cp312-win32 (not hermetic; not run here)",
    ]


def test_entries_for_one_cell_add_up_and_exclude_reaches_what_they_inherit(listed):
    matrix = """
        configs = "release,avx2"
        python = [3.12, 3.13]
        include = [{ configs = "avx2", allow-failure = true }, { python = 3.12, timeout = 5 }, { platform = "macos" }]
        exclude = [{ platform = "macos", python = 3.12 }]
    """
    assert listed(matrix).rows == [
        "cp312-x86_64-release+avx2 cp312-manylinux_x86_64+avx2 (may fail)",
        "cp313-x86_64-release+avx2 cp313-manylinux_x86_64+avx2 (may fail)",
        "cp313-macos cp313-macosx_arm64 (not hermetic; not run here)",
    ]


def test_a_pipeline_tests_an_abi3_wheel_that_the_oldest_python_built(write, cli):
    pyproject = _PROJECT + '[tool.scikit-build]\nwheel.py-api = "cp312"'
    folder = write({"pyproject.toml": pyproject, "ci/m.toml": "python = [3.12, 3.13]"})
    done = cli("ci", "export", "gitlab", folder / "ci/m.toml", folder=folder)
    assert 'ci run ci/m.toml --only "$CELL" --only cp313-x86_64-release' in done.out
    assert "CELL: cp312-x86_64-release" in done.out


def test_all_is_what_the_project_and_the_target_allow(listed):
    rows = listed('configs = "cross-compile"\npython = "all"').rows
    assert [row.partition("-")[0] for row in rows] == ["cp312", "cp313", "cp314", "cp314t"]


def test_include_alone_keeps_the_default_cell(listed):
    files = {"pyproject.toml": '[tool.truewheel]\npython = "3.12"'}
    assert _names(listed('include = [{ configs = "avx" }]', files=files)) == [
        "cp312-x86_64-release",
        "cp312-x86_64-avx",
    ]
    assert _names(listed('include = [{ configs = "manylinux" }]', files=files)) == ["cp312-x86_64-manylinux"]
    assert _names(listed('include = [{ platform = "linux" }]', files=files)) == ["cp312-manylinux", "cp312-musllinux"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--only", "*macos"], "nothing to run"), (["--shard", "2/2"], "more shards"), (["--rerun-failed"], "has none")],
)
def test_a_run_of_nothing_does_not_pass(listed, cli, flags, message):
    listed('python = 3.12\ninclude = [{ platform = "macos" }]')
    done = cli("ci", "run", *flags)
    assert done.status == 2
    assert message in done.err


def test_planning_does_the_same_work_for_each_cell(write):
    def calls(count):
        files = {f"build_configs/c{number}.toml": f'label = "c{number}"' for number in range(count)}
        matrix = f"python = 3.12\nconfigs = {[f'c{number}' for number in range(count)]}"
        folder = write({"pyproject.toml": _PROJECT, "ci/m.toml": matrix, **files}, f"p{count}")
        with cProfile.Profile() as profile:
            plan_cells(read_matrix(folder / "ci/m.toml", "m", folder), open_project(folder, folder))
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(20) < 5.1 * calls(4)


def test_a_file_from_windows_gives_the_same_cells(listed):
    assert _names(listed(b'\xef\xbb\xbfpython = "cp312"\r\n')) == ["cp312-x86_64-release"]


@pytest.mark.parametrize(
    ("matrix", "flags", "message"),
    [
        ("pythons = []", [], "m.toml: unknown key 'pythons'\n  hint: did you mean 'python'?"),
        ("python = 3.12\nallow_failure = []", [], "did you mean 'allow-failure'?"),
        ('python = "3.8"', [], "there is no Python '3.8'"),
        ('python = "3.11"', [], "requires Python >=3.12"),
        ('python = 3.12\nconfigs = ["avx3"]', [], "m.toml: there is no config 'avx3'"),
        ("python = 3.12\nexclude = [{ python = 3.13 }]", [], "'exclude' entry 1 matches no cell"),
        ('python = 3.12\nexclude = ["*"]', [], "leaves no cell"),
        ('python = 3.12\nconfigs = ["release", "manylinux"]', [], "would write the same wheel"),
        ('python = 3.12\ninclude = [{ platform = "macos", configs = "avx" }]', [], "'configs' cannot apply"),
        ('python = 3.12\ninclude = [{ platform = "mac" }]', [], "did you mean 'macos'?"),
        ('python = 3.12\narchs = "s390x"', [], 'add { platform = "manylinux", archs = "s390x" }'),
        ('python = "pp311"', [], "hands others to cibuildwheel"),
        (_WITH + 'platform = "macos"\narchs = "arn64"', [], "did you mean 'arm64'?"),
        (_WITH + 'platform = "ios"', [], "no build for ios with any of the matrix's Pythons"),
        (_WITH + 'platform = "windows"\npython = "pp312"\narchs = "AMD64 x86"', [], "no build for x86"),
        (_WITH + 'platform = "macos"\npython = "3.13t"', [], "'cibuildwheel-version' can name"),
        (_WITH + 'platform = "macos"\npython = "3.11"', [], "requires Python >=3.12"),
        (_WITH + 'platform = "macos"\ncibuildwheel = { test_command = "x" }', [], "did you mean 'test-command'?"),
        (_WITH + 'platform = "macos"\ncibuildwheel = { skip = "x" }', [], "would choose other cells"),
        (_WITH + 'platform = "macos"\ncibuildwheel-version = "latest"', [], "is no version"),
        (_WITH + 'cibuildwheel = { test-command = "x" }', [], "without 'platform'"),
        (_WITH + 'platform = "linux"', [], "would write the same wheel"),
        ('python = 3.12\ntimeout = "soon"', [], "not a length of time"),
        ('python = 3.12\nsource = "gone"', [], "is not a Python project"),
        ("version = 2", [], "upgrade truewheel"),
        ("python = 3.12", ["--only", "*avx*"], "no cell matches"),
        ("python = 3.12", ["--shard", "0/2"], "from 1 to N"),
        ("python = 3.12", ["--shard", "3/2"], "from 1 to N"),
    ],
)
def test_a_mistake_is_named(listed, matrix, flags, message):
    done = listed(matrix, *flags)
    assert done.status == 2
    assert message in done.err


@pytest.mark.parametrize("source", ["lib", "../lib"])
def test_a_matrix_at_the_git_root_names_its_source(write, commit, cli, source):
    top = commit(write({"lib/pyproject.toml": _PROJECT, "ci/m.toml": f'source = "{source}"\npython = "all"'}))
    for folder, flags in ((top, []), (top / "lib", []), (top.parent, ["--source", top])):
        assert _names(cli("ci", "list", "m", *flags, folder=folder))[0] == "cp312-x86_64-release"
    assert cli("ci", "list", folder=top).rows[2] == "m 5"


@pytest.mark.parametrize("is_abi3", [False, True])
def test_the_shards_add_up_to_exactly_the_whole(write, is_abi3):
    pyproject = _PROJECT + ('[tool.scikit-build]\nwheel.py-api = "cp312"' if is_abi3 else "")
    matrix = 'configs = ["release", "avx", "cross-compile"]\npython = "all"\ninclude = [{ platform = "macos" }]'
    folder = write({"pyproject.toml": pyproject, "ci/m.toml": matrix})
    cells = plan_cells(read_matrix(folder / "ci/m.toml", "m", folder), open_project(folder, folder))

    @settings(derandomize=True, max_examples=60, suppress_health_check=list(HealthCheck))
    @given(st.sets(st.integers(0, len(cells) - 1)), st.integers(1, 25))
    def check(numbers, count):
        whole = [cells[number] for number in sorted(numbers)]
        parts = [[cell.name for cell in shard(whole, number, count)] for number in range(1, count + 1)]
        assert sorted(name for part in parts for name in part) == sorted(cell.name for cell in whole)
        if is_abi3:
            sharing = {cell.name for cell in whole if cell.stack == ("avx",) and not cell.python.version.free_threaded}
            assert sum(not sharing.isdisjoint(part) for part in parts) <= 1
        else:
            assert max(map(len, parts)) - min(map(len, parts)) <= 1

    check()
