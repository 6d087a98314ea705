"""Each cell gets the options that its wheel had."""

import pytest

from truewheel.plan import commands

HERMETIC = "cp312-manylinux_x86_64"


@pytest.fixture
def built(imported, job):
    def built(variables, table="", more="", files=None):
        workflow = job(f"""
            strategy: {{matrix: {{os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]}}}}
            runs-on: ${{{{ matrix.os }}}}
            steps: [{{uses: pypa/cibuildwheel@v4.4, env: {variables!r}, with: {{{more}}}}}]
        """)
        return imported(workflow, f'requires-python = "==3.12.*"\n{table}', files)

    return built


def test_what_was_for_linux_reaches_no_other_platform(built):
    made = built(
        {
            "CIBW_BEFORE_ALL_LINUX": "./linux.sh",
            "CIBW_ENVIRONMENT_LINUX": "A=1",
            "CIBW_TEST_COMMAND": "pytest",
            "CIBW_TEST_COMMAND_WINDOWS": "py -m pytest",
        }
    )
    assert made.settings == {
        "glibc": "2.28",
        "older-tags": True,
        "environment": {"A": "1"},
        "before-all": "./linux.sh",
        "test-command": "pytest",
    }
    assert made.told("cp312-musllinux_x86_64")["CIBW_BEFORE_ALL"] == "./linux.sh"
    assert made.told("cp312-win32") == {
        "CIBW_BEFORE_ALL": "",
        "CIBW_ENVIRONMENT": "",
        "CIBW_TEST_COMMAND": "py -m pytest",
    }


def test_a_variable_still_wins_over_the_tables_overrides(built):
    table = '[tool.cibuildwheel]\noverrides = [{select = "*", test-command = "old"}]'
    made = built({"CIBW_TEST_COMMAND": "new"}, table)
    assert made.cells[HERMETIC].job.settings.test_command == "new"
    assert made.told("cp312-macosx_arm64")["CIBW_TEST_COMMAND"] == "new"


def test_the_table_is_not_repeated(built):
    made = built({}, '[tool.cibuildwheel]\ntest-command = "pytest"\nmacos.before-all = "brew install x"')
    assert made.settings == {"glibc": "2.28", "older-tags": True}
    assert not any("cibuildwheel" in entry for entry in made.matrix["include"])


def test_another_config_file_is_carried_over(built):
    files = {"tools/cibw.toml": '[tool.cibuildwheel]\nskip = "*-win32"\ntest-command = "a"\nmacos.test-command = "b"'}
    made = built({}, more="config-file: '{package}/tools/cibw.toml'", files=files)
    assert "cp312-win32" not in made.wheels
    assert (made.settings["test-command"], made.told("cp312-macosx_arm64")["CIBW_TEST_COMMAND"]) == ("a", "b")


def test_each_architecture_keeps_its_own_settings_and_glibc(built):
    made = built({"CIBW_MANYLINUX_AARCH64_IMAGE": "manylinux2014", "CIBW_TEST_COMMAND": "run ${{ runner.arch }}"})
    settings = [made.cells[f"cp312-manylinux_{arch}"].job.settings for arch in ("x86_64", "aarch64")]
    assert [(it.glibc, it.test_command) for it in settings] == [("2.28", "run X64"), ("2.17", "run ARM64")]


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"CIBW_MANYLINUX_X86_64_IMAGE": "manylinux_2_34"}, "has a glibc that truewheel lacks"),
        ({"CIBW_MANYLINUX_X86_64_IMAGE": "manylinux_2_28_with_libs:1"}, "may hold what the build needs"),
        ({"CIBW_BEFORE_ALL": "cp /host/tmp/lib.a ."}, "reads the runner's own files"),
    ],
)
def test_a_wheel_that_a_hermetic_build_would_change_goes_to_cibuildwheel(built, variables, reason):
    made = built(variables)
    assert made.told(HERMETIC) == variables
    assert reason in made.notes


def test_a_jobs_variables_reach_the_builds_that_saw_them(built):
    made = built(
        {"MACOSX_DEPLOYMENT_TARGET": "12.0", "MODE": "a b", "FORCE_COLOR": "1", "CIBW_ENVIRONMENT_PASS_LINUX": "MODE"}
    )
    assert made.settings["environment"] == {"MODE": "a b"}
    assert made.told("cp312-macosx_arm64")["CIBW_ENVIRONMENT"] == 'MACOSX_DEPLOYMENT_TARGET="12.0" MODE="a b"'


def test_secrets_are_passed_by_name(built):
    made = built(
        {
            "LICENSE": "${{ secrets.LICENSE }}",
            "UPLOAD": "${{ secrets.UPLOAD }}",
            "CIBW_ENVIRONMENT_PASS_LINUX": "LICENSE",
            "CIBW_ENVIRONMENT": "KEY=x-${{ secrets.OTHER }}",
            "CIBW_BEFORE_BUILD": "login ${{ secrets.OTHER }}",
        }
    )
    assert made.matrix["secrets"] == ["LICENSE", "OTHER"]
    assert sorted(made.settings["environment-pass"]) == ["LICENSE", "OTHER"]
    assert made.settings["environment"] == {"KEY": "x-${OTHER}"}
    assert made.told("cp312-win32")["CIBW_BEFORE_BUILD"] == "login %OTHER%"
    assert "UPLOAD" not in made.written
    assert "secrets." not in made.written
    assert made.written.isascii()


def test_a_value_that_only_the_pipeline_knows_is_reported_and_not_written(built, tmp_path):
    made = built({"CIBW_ENVIRONMENT": "A=1 V=${{ github.ref_name }} P=${{ github.workspace }}/lib"})
    assert made.settings["environment"] == {"A": "1"}
    assert "the variable V was not carried over: only a running pipeline knows the version" in made.notes
    assert str(tmp_path) not in made.written


def test_what_a_hermetic_cell_cannot_leave_out_of_the_table_is_reported(built):
    made = built({"CIBW_ENVIRONMENT": "A=1"}, '[tool.cibuildwheel]\nenvironment = {B = "2"}')
    assert "whose B hermetic cells now get" in made.notes


def test_the_frontends_config_settings_are_kept(built):
    made = built({"CIBW_BUILD_FRONTEND": "build; args: -Cfast=yes"})
    assert made.cells[HERMETIC].job.settings.config_settings == {"fast": "yes"}


def test_downloads_are_left_for_the_maintainer_to_allow(built):
    made = built({"CIBW_BEFORE_ALL": "sh {project}/get.sh"}, files={"get.sh": "curl -O https://files.invalid/a.tgz"})
    assert "download-hosts" not in made.written
    assert "need 'download-hosts' to list files.invalid" in made.notes


def test_of_two_builds_of_one_wheel_that_for_the_older_glibc_is_kept(imported, job):
    made = imported(
        job("""
        runs-on: ubuntu-latest
        strategy: {matrix: {image: [manylinux2014, manylinux_2_28]}}
        env: {CIBW_MANYLINUX_X86_64_IMAGE: '${{ matrix.image }}'}
        steps: [run: cibuildwheel]
        """)
    )
    assert made.settings["glibc"] == "2.17"
    assert f"WHEELS .github/workflows/wheels.yml, job build: a second build of {HERMETIC} and 1 more" in made.notes


def test_hermetic_wheels_keep_the_older_tags_that_auditwheel_gave(built):
    command = commands.repair(built({}).cells[HERMETIC].job)["command"]
    assert "--plat manylinux_2_28_" in command
    assert "--only-plat" not in command
