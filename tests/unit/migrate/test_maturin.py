"""Pipelines that run maturin."""

import pytest

CARGO = """
    [dependencies]
    pyo3 = {{ version = "0.28", features = [{}] }}
    [features]
    wide = ["pyo3/abi3-py312"]
"""


@pytest.fixture
def built(imported, job):
    def built(inputs, runner="ubuntu-latest", features="", variables=None):
        steps = f"[{{uses: PyO3/maturin-action@v1, with: {inputs!r}, env: {variables or {}}}}]"
        files = {"Cargo.toml": CARGO.format(features)}
        return imported(job(f"runs-on: {runner}\nsteps: {steps}"), 'requires-python = ">=3.11,<3.14"', files)

    return built


@pytest.mark.parametrize(
    ("inputs", "runner", "expected"),
    [
        (
            {"target": "aarch64", "args": "-i 3.12 python3.13t"},
            "ubuntu-latest",
            "cp312-manylinux_aarch64 cp313t-manylinux_aarch64",
        ),
        ({"target": "x86", "manylinux": "musllinux_1_2", "args": "-i3.12"}, "ubuntu-latest", "cp312-musllinux_i686"),
        (
            {"args": "--target armv7-unknown-linux-gnueabihf --interpreter '3.12'"},
            "ubuntu-latest",
            "cp312-manylinux_armv7l",
        ),
        ({"target": "x64", "args": "-i pypy3.11 3.10"}, "windows-latest", "pp311-win_amd64"),
        ({"args": "--find-interpreter"}, "macos-15", "cp311-macosx_arm64 cp312-macosx_arm64 cp313-macosx_arm64"),
        ({"target": "universal2-apple-darwin", "args": "--features wide"}, "macos-15", "cp312-macosx_universal2"),
    ],
)
def test_targets_and_interpreters_become_builds(built, inputs, runner, expected):
    assert built(inputs, runner).wheels == set(expected.split())


def test_one_wheel_is_built_for_the_stable_abi(built):
    made = built({"manylinux": "auto", "args": "-i 3.12 3.13 pypy3.11"}, features='"abi3-py39"')
    assert made.wheels == {"cp311-manylinux_x86_64", "pp311-manylinux_x86_64"}


def test_the_backend_gets_the_arguments_and_variables_that_shape_the_wheel(built):
    inputs = {"manylinux": "2_28", "args": "--release --zig -o dist -i 3.12 -F a -F b --profile small"}
    made = built(inputs | {"before-script-linux": "./prepare"}, variables={"RUSTFLAGS": "-Cx"})
    settings = made.cells["cp312-manylinux_x86_64"].job.settings
    assert settings.config_settings == {"build-args": "--features a,b --profile small"}
    assert (settings.glibc, settings.before_all, made.settings["environment"]) == (
        "2.28",
        "./prepare",
        {"RUSTFLAGS": "-Cx"},
    )


def test_the_default_glibc_is_that_of_maturins_container(built):
    assert built({"manylinux": "auto", "args": "-i 3.12"}).settings["glibc"] == "2.17"
    assert built({"target": "s390x", "args": "-i 3.12"}).told("cp312-manylinux_s390x") == {
        "CIBW_MANYLINUX_S390X_IMAGE": "manylinux2014"
    }


def test_the_command_builds_for_the_python_that_was_set_up(imported, job):
    set_up = "{uses: actions/setup-python@v7, with: {python-version: '3.13'}}"
    steps = f"[{set_up}, run: maturin build --target x86_64-apple-darwin]"
    made = imported(job(f"runs-on: macos-15\nsteps: {steps}"))
    assert made.wheels == {"cp313-macosx_x86_64"}


@pytest.mark.parametrize("inputs", [{"target": "ppc64"}, {"target": "s390x", "args": "-i pypy3.11"}])
def test_a_wheel_that_cibuildwheel_cannot_build_is_reported(built, inputs):
    assert "WHEELS .github/workflows/wheels.yml, job build: cibuildwheel cannot build" in built(inputs).notes
