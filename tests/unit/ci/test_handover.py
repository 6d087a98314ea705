"""Cells for any platform, and what plain cibuildwheel is told about them."""

import os
import subprocess
import sys

import pytest

from truewheel.ci.cells import units
from truewheel.ci.expansion import plan_cells
from truewheel.ci.handover import commands
from truewheel.ci.matrix import read_matrix
from truewheel.platforms.builds import SYSTEMS, is_arm_runner
from truewheel.settings.cibuildwheel_platforms import known_builds
from truewheel.source.project import open_project

_PROJECT = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.9"\n'
_BOTH = 'python = 3.12\ninclude = [{ platform = "macos" }, { platform = "windows", archs = "x86" }]'


@pytest.fixture
def cells(write):
    def cells(matrix, pyproject="", files=None):
        folder = write({"pyproject.toml": _PROJECT + pyproject, "ci/m.toml": matrix, **(files or {})})
        planned = plan_cells(read_matrix(folder / "ci/m.toml", "m", folder), open_project(folder, folder))
        return {cell.name: cell for cell in planned}

    return cells


def _wheels(cells):
    return [wheel for cell in cells.values() for wheel in cell.wheels]


def test_every_build_of_cibuildwheel_can_be_a_cell(cells):
    entries = "".join(f'[[include]]\nplatform = "{it}"\narchs = "all"\npython = "all"\n' for it in SYSTEMS)
    found = cells(entries, '[tool.cibuildwheel]\nenable = ["all"]')
    assert sorted(_wheels(found)) == sorted(build.identifier for build in known_builds())


def test_archs_multiply_hermetic_cells_and_reach_other_linux_ones(cells):
    found = cells("""
        python = [3.12, 3.13]
        archs = "AMD64, arm64"
        runs-on = "big"
        exclude = [{ archs = "aarch64", python = 3.12 }]
        include = [
          { archs = "aarch64", settings = { test-command = "less" }, runs-on = "bigger" },
          { platform = "musllinux" },
        ]
    """)
    assert _wheels(found) == [
        *("cp312-manylinux_x86_64", "cp313-manylinux_x86_64", "cp313-manylinux_aarch64"),
        *("cp312-musllinux_x86_64", "cp313-musllinux_x86_64", "cp313-musllinux_aarch64"),
    ]
    facts = [(cell.runs_on, cell.job and cell.job.settings.test_command) for cell in found.values()]
    assert facts[1:4] == [(("big",), ""), (("bigger",), "less"), ((), None)]
    assert found["cp313-aarch64-release+cross-compile"].job.target.arch.name == "aarch64"


def test_pairs_that_do_not_exist_or_are_excluded_are_left_out(cells):
    found = cells("""
        exclude = ["*-release", "cp313-*s390x"]
        include = [{ platform = "manylinux", archs = ["i686", "s390x"], python = ["3.13", "pypy3.11", "3.14"] }]
    """)
    assert list(found) == [
        *("cp313-manylinux_i686", "cp314-manylinux_i686", "pp311-manylinux_i686", "cp314-manylinux_s390x")
    ]


def test_without_archs_the_project_and_the_runner_choose(cells):
    matrix = 'python = 3.12\ninclude = [{ platform = "macos", runs-on = "macos-15-intel" }, { platform = "windows" }]'
    found = cells(matrix, '[tool.cibuildwheel]\nskip = "*-win32"\nmacos.archs = ["auto", "universal2"]')
    assert _wheels(found)[1:] == ["cp312-macosx_x86_64", "cp312-macosx_universal2", "cp312-win_amd64"]


@pytest.mark.parametrize(
    ("label", "is_arm"),
    [
        *[
            (it, True)
            for it in ("macos-14", "macos-15-xlarge", "macos-13-xlarge", "windows-11-arm", "ubuntu-24.04-arm")
        ],
        *[(it, False) for it in ("macos-13", "macos-15-intel", "macos-14-large", "windows-2022", "farm")],
    ],
)
def test_a_runners_label_tells_its_processor(label, is_arm):
    assert is_arm_runner("android", [label]) == is_arm


def test_another_version_of_cibuildwheel_has_other_pythons(cells):
    found = cells('cibuildwheel-version = "v3.2.1"\ninclude = [{ platform = "windows", python = "3.13t" }]')
    assert _wheels(found)[1:] == ["cp313t-win_amd64", "cp313t-win32"]
    assert found["cp313t-win32"].handover.requirement == "cibuildwheel==3.2.1"
    assert commands([found["cp313t-win32"]]) == ({}, ["--only=cp313t-win32"])


def test_settings_reach_them_beneath_what_is_for_their_platform(cells):
    found = cells(
        _BOTH,
        """
        [tool.cibuildwheel]
        test-command = "general"
        before-build = "fetch"
        test-requires = "first"
        windows = { test-command = "special", environment = { A = "1" } }
        [tool.truewheel]
        test-command = "ours"
        before-build = ""
        before-test = ["a || b", "c"]
        test-requires = ["second>1"]
        environment = { B = "two words" }
        cflags = ["-DFAST=1", "-march=x86-64"]
        repair-wheel-command = "auditwheel repair"
        """,
    )
    assert found["cp312-macos"].handover.variables == {
        "CIBW_TEST_COMMAND": "ours",
        "CIBW_BEFORE_TEST": "{ a || b\n} && c",
        "CIBW_TEST_REQUIRES": "first 'second>1'",
        "CIBW_ENVIRONMENT": 'B="two words" CPPFLAGS="$CPPFLAGS -DFAST=1"',
    }
    assert found["cp312-win32"].handover.variables == {
        "CIBW_TEST_COMMAND": "special",
        "CIBW_BEFORE_TEST": "(a || b) && c",
        "CIBW_TEST_REQUIRES": "first 'second>1'",
        "CIBW_ENVIRONMENT": 'A="1" B="two words" CL="$CL -DFAST=1"',
    }
    (note,) = found["cp312-macos"].handover.notes
    assert "'cflags' does not reach" in note


def test_an_entrys_options_win_and_decide_the_tools(cells):
    matrix = _BOTH.replace('"x86"', '"x86", cibuildwheel = { build-frontend = "pip", test-command = ["a", "b"] }')
    table = '[tool.cibuildwheel]\nbuild-frontend = "build[uv]"\nwindows.test-command = "theirs"'
    found = cells(matrix, '[tool.truewheel]\nlanguages = "rust"', {"cibuildwheel.toml": table})
    assert found["cp312-macos"].handover.tools == {"uv", "rust"}
    assert found["cp312-win32"].handover.tools == {"rust"}
    assert commands([found["cp312-win32"]]) == (
        {"CIBW_BUILD_FRONTEND": "pip", "CIBW_TEST_COMMAND": "a && b"},
        ["--only=cp312-win32", "--config-file={package}/cibuildwheel.toml"],
    )


def test_cibuildwheel_itself_builds_what_a_unit_lists_with_its_settings(cells, tmp_path):
    matrix = 'python = [3.12, 3.13, "3.14t"]\ninclude = [{ platform = "windows" }]'
    pyproject = """
        [tool.scikit-build]
        wheel.py-api = "cp312"
        [tool.cibuildwheel]
        build = "*linux*"
        [tool.truewheel]
        test-command = "pytest -k 'a b'"
        config-settings = { "cmake.args" = ["-DA=1", "-DB=x y"] }
    """
    found = [unit for unit in units(list(cells(matrix, pyproject).values())) if unit[0].handover]
    assert [[cell.name for cell in unit] for unit in found] == [["cp312-windows", "cp313-windows"], ["cp314t-windows"]]
    variables, arguments = commands(found[0])
    assert variables["CIBW_CONFIG_SETTINGS"] == "cmake.args=-DA=1 cmake.args='-DB=x y'"
    argv = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers", *arguments]
    folder = next(tmp_path.rglob("pyproject.toml")).parent
    listed = subprocess.run(argv, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True)
    assert sorted(listed.stdout.split()) == sorted(wheel for cell in found[0] for wheel in cell.wheels)
