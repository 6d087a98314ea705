"""The command, and the files that it writes."""

import os
import shlex
import tomllib

import pytest

from truewheel.migrate.edits import as_toml, with_settings
from truewheel.release.policy import find_policy

PYPROJECT = '[project]\nname = "demo"  # ours\nrequires-python = "==3.12.*"\n'
WORKFLOW = """
    on: {push: {tags: ['v*']}}
    jobs:
      build:
        strategy: {matrix: {os: [ubuntu-24.04, macos-15]}}
        runs-on: ${{ matrix.os }}
        steps: [{uses: pypa/cibuildwheel@v4.4, env: {CIBW_TEST_COMMAND: pytest}}]
"""
FILES = {"pyproject.toml": PYPROJECT, ".github/workflows/wheels.yml": WORKFLOW}


def contents(folder):
    files = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in files}


def next_commands(output):
    return [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  truewheel ")]


@pytest.mark.parametrize("place", ["", "python/"])
def test_the_commands_that_init_names_list_and_export_the_old_wheels(cli, write, commit, place):
    workflow = WORKFLOW.replace("env:", f"with: {{package-dir: ./{place}}}, env:")
    folder = commit(write({f"{place}pyproject.toml": PYPROJECT, ".github/workflows/release.yml": workflow}))
    done = cli("init", place or ".", folder=folder)
    assert "hermetic, glibc 2.28 manylinux x86_64 3.12 ubuntu-24.04" in done.rows
    assert "cibuildwheel macos arm64 3.12 macos-15" in done.rows
    assert (
        "Checked: the matrix plans 3 builds (1 hermetic, 2 by cibuildwheel), the same as the old pipeline." in done.rows
    )
    assert find_policy(folder / place).matrix == "release"

    matrix = folder / place / "ci/release.toml"
    matrix.write_text(f'install = "."\n{matrix.read_text()}')
    listed, exported = (cli(*words, folder=folder) for words in next_commands(done.out))
    assert exported.status == 0, exported.err
    names = ("cp312-x86_64-release", "cp312-musllinux_x86_64", "cp312-macosx_arm64")
    for text in (listed.out, (folder / ".github/workflows/truewheel-release.yml").read_text()):
        assert [name for name in names if name not in text] == []
    before = contents(folder)
    assert "the same as the old pipeline" in cli("init", place or ".", folder=folder).out
    assert contents(folder) == before


def test_the_top_of_a_workspace_is_not_taken_for_the_project_that_it_publishes(cli, write):
    workflow = WORKFLOW.replace("env:", "with: {package-dir: python}, env:").replace("}}]", "}}, run: twine upload *]")
    folder = write(FILES | {"python/pyproject.toml": PYPROJECT, ".github/workflows/wheels.yml": workflow})
    before = contents(folder)
    done = cli("init", folder=folder)
    assert (done.status, contents(folder)) == (2, before)
    assert "run: truewheel init python" in done.err


def test_a_second_run_changes_nothing(cli, write):
    folder = write(FILES)
    cli("init", folder=folder)
    first = contents(folder)
    assert set(first) - set(contents(write(FILES, "old"))) == {
        "ci",
        "ci/release.toml",
        "ci/presubmit.toml",
        "release",
        "release/policy.toml",
    }
    again = cli("init", folder=folder)
    assert "Nothing was changed." in again.rows
    assert "Kept" not in again.out
    assert contents(folder) == first


def test_a_dry_run_shows_the_diff_and_writes_nothing(cli, write):
    before = contents(folder := write(FILES))
    rows = cli("init", "--dry-run", folder=folder).rows
    assert {'+test-command = "pytest"', "+++ ci/release.toml", '+tag-prefix = "v"'} <= set(rows)
    assert contents(folder) == before


def test_what_is_there_stays_and_is_compared(cli, write):
    own = {
        "pyproject.toml": f'{PYPROJECT}[tool.truewheel]\ntest-command = "mine"\n',
        "ci/release.toml": 'python = "3.12"\n',
        "release/own.toml": "require-tag = true\n",
    }
    done = cli("init", folder=(folder := write(FILES | own)))
    assert (folder / "pyproject.toml").read_text() == own["pyproject.toml"] + 'glibc = "2.28"\nolder-tags = true\n'
    assert (folder / "ci/release.toml").read_text() == own["ci/release.toml"]
    assert os.listdir(folder / "release") == ["own.toml"]
    assert done.out.count("init replaces nothing") == 3
    assert "Only in the old pipeline: cp312-macosx_arm64 cp312-musllinux_x86_64" in done.rows


def test_a_file_in_the_way_of_a_folder_leaves_all_as_it_was(cli, write):
    before = contents(folder := write(FILES | {"release": "#!/bin/sh\n"}))
    done = cli("init", folder=folder)
    assert (done.status, contents(folder)) == (2, before)
    assert "release is not a folder" in done.err


def test_a_write_that_fails_leaves_all_as_it_was(cli, write, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.name == "pyproject.toml":
            raise PermissionError(13, "Permission denied", str(target))
        real(source, target)

    before = contents(folder := write(FILES))
    monkeypatch.setattr(os, "replace", replace)
    assert cli("init", folder=folder).status == 3
    assert contents(folder) == before


def test_a_workflow_can_be_named(cli, write):
    folder = write(FILES | {".github/workflows/other.yml": WORKFLOW.replace("macos-15", "windows-2025")})
    done = cli("init", "--from", ".github/workflows/other.yml", folder=folder)
    assert ("windows" in done.out, "macos" in done.out) == (True, False)
    assert "cannot read absent.yml" in cli("init", "--from", "absent.yml", folder=folder).err


def test_files_as_windows_saves_them_give_the_same_result(cli, write):
    saved = {
        name: b"\xef\xbb\xbf" + text.replace("\n    ", "\n").replace("\n", "\r\n").encode()
        for name, text in FILES.items()
    }
    plain, other = write(FILES, "plain"), write(saved, "other")
    assert cli("init", folder=plain).out == cli("init", folder=other).out
    expected = b"\xef\xbb\xbf" + (plain / "pyproject.toml").read_bytes().replace(b"\n", b"\r\n")
    assert (other / "pyproject.toml").read_bytes() == expected


def test_a_project_with_only_setup_py_gets_a_pyproject(cli, write, commit):
    workflow = WORKFLOW.replace("CIBW_TEST_COMMAND: pytest", "CIBW_ENVIRONMENT: A=1, CIBW_BUILD: cp312-*")
    folder = commit(write({"setup.py": "raise SystemExit", ".github/workflows/wheels.yml": workflow}))
    assert cli("init", folder=folder).status == 0
    assert (
        folder / "pyproject.toml"
    ).read_text() == '[tool.truewheel]\nglibc = "2.28"\nenvironment = {A = "1"}\nolder-tags = true\n'


@pytest.mark.parametrize(
    ("pyproject", "files", "expected"),
    [
        ("", {}, {}),
        ("", {"tests/test_a.py": ""}, {"test-requires": ["pytest"]}),
        ('[dependency-groups]\ntest = ["pytest>=8"]', {"tests/test_a.py": ""}, {"test-groups": ["test"]}),
        (
            "",
            {"tests/a/test_a.py": "", "tests/requirements.txt": "pytest"},
            {"test-requires": ["-r", "tests/requirements.txt"]},
        ),
    ],
)
def test_a_project_without_a_pipeline_gets_a_start(imported, pyproject, files, expected):
    made = imported(pyproject=f'requires-python = "==3.12.*"\n{pyproject}', files=files)
    assert made.hermetic == set(made.cells) == {"cp312-manylinux_x86_64", "cp312-manylinux_aarch64"}
    assert made.settings == (expected and {"test-command": "python -m pytest {package}/tests", **expected})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"demo/a.py": "", "tests/b.py": "", "wheelhouse/c.whl": ""},
            {"packages": {"find": {"include": ["demo", "demo.*"]}}},
        ),
        ({"demo.py": "", "setup.py": "setup(ext_modules=[])", "docs/conf.py": ""}, {"py-modules": ["demo"]}),
        ({"demo.c": ""}, {"py-modules": []}),
        ({"src/demo/a.py": ""}, None),
        ({"demo/a.py": "", "setup.py": "setup(packages=['demo'])"}, None),
    ],
)
def test_setuptools_finds_the_same_packages_beside_the_new_folders(imported, files, expected):
    assert imported(pyproject='requires-python = "==3.12.*"', files=files).tools.get("setuptools") == expected


def test_new_files_that_git_ignores_or_wheels_would_hold_are_named(cli, write, commit):
    table = '[tool.setuptools.packages.find]\nexclude = ["tests"]\n'
    folder = commit(write({"pyproject.toml": PYPROJECT + table, ".gitignore": "[Rr]elease/\n"}))
    rows = cli("init", folder=folder).rows
    assert rows[rows.index("- git ignores it, so commit it with `git add --force`") - 1] == "release/policy.toml"
    assert any(row.startswith("- add 'ci' and 'release' to 'exclude'") for row in rows)


def test_options_that_a_hermetic_cell_cannot_keep_are_named(imported):
    variables = "CIBW_DEPENDENCY_VERSIONS: latest, CIBW_REPAIR_WHEEL_COMMAND: ''"
    frontend = """CIBW_BUILD_FRONTEND: 'pip; args: --no-build-isolation "-Ca=b c"' """
    made = imported(WORKFLOW.replace("CIBW_TEST_COMMAND: pytest", f"{variables}, {frontend}"))
    assert {line.partition(" cells ignore ")[2] for line in made.notes.splitlines() if "ignore" in line} == {
        "its 'dependency-versions'",
        "its empty 'repair-wheel-command'",
        "its frontend's --no-build-isolation",
    }
    assert made.settings["config-settings"] == "'a=b c'"


def test_a_table_without_a_pipeline_is_built_on_the_usual_systems(imported):
    table = '[tool.cibuildwheel]\nbuild = "cp312-*"\nskip = "*musl* *32"'
    made = imported(pyproject=table, files={".circleci/config.yml": "run: cibuildwheel"})
    assert made.wheels == {"cp312-manylinux_x86_64", "cp312-macosx_arm64", "cp312-win_amd64"}
    assert "WHEELS .circleci/config.yml" in made.notes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a = 1", "a = 1\n\n[tool.truewheel]\nk = 1\n"),
        (
            "[tool.truewheel]\nx = [\n[1],\n]\n\n# next\n[b]\n",
            "[tool.truewheel]\nx = [\n[1],\n]\nk = 1\n\n# next\n[b]\n",
        ),
        ("a = '''\n[tool.truewheel]\n'''\n", "a = '''\n[tool.truewheel]\n'''\n\n[tool.truewheel]\nk = 1\n"),
        ("[tool.truewheel.environment]\nA = 1\n", "[tool.truewheel.environment]\nA = 1\n\n[tool.truewheel]\nk = 1\n"),
    ],
)
def test_settings_are_added_and_no_line_is_changed(before, after):
    assert with_settings(before, {"k": 1}, "pyproject.toml") == after


@pytest.mark.parametrize("text", ["a'b\"c", "C:\\new", "one\ntwo'", "\nx'''y\n", "\x1b\x7f\r\n", "é " * 80])
def test_any_text_is_written_as_it_is(text):
    keys = {"a": text, "include": [{"b": {"c.d": text, "e": {"f.g": text, "h": [text]}}}]}
    assert tomllib.loads(as_toml(keys)) == keys


def test_musllinux_and_windows_are_hermetic_only_when_asked(cli, write):
    workflow = WORKFLOW.replace("macos-15", "windows-2025").replace(
        "pytest}", "pytest, CIBW_BEFORE_ALL_WINDOWS: a.bat}"
    )
    folder = write(FILES | {".github/workflows/wheels.yml": workflow})
    assert "With --hermetic musllinux --hermetic windows," in cli("init", "--dry-run", folder=folder).out
    done = cli("init", "--hermetic=musllinux", "--hermetic=windows", folder=folder)
    assert "hermetic, musl 1.2.5 musllinux x86_64 3.12 ubuntu-24.04" in done.rows
    assert "cibuildwheel windows x86 3.12 windows-2025" in done.rows
    assert "4 builds (3 hermetic, 1 by cibuildwheel), the same as the old pipeline." in done.out
    entries = tomllib.loads((folder / "ci/release.toml").read_text())["include"]
    (windows,) = (entry for entry in entries if entry.get("configs") == "windows")
    assert windows["settings"] == {"before-all": "cmd /c a.bat"}
