"""Whether a job has Rust, and in which version."""

import pytest

from truewheel.errors import SettingsError
from truewheel.fetch.versions import check_versions
from truewheel.locks import toolchains
from truewheel.release.manifest import describe_job, job_of
from truewheel.roots.layouts import build_layout

MATURIN = '[build-system]\nrequires = ["maturin>=1"]\nbuild-backend = "maturin"\n'
MANIFEST = {"Cargo.toml": '[package]\nname = "demo"'}
LOCKED = toolchains.read_spec("rust").packages[0].partition("=")[2]


def needs(version):
    return {"Cargo.toml": f'[package]\nrust-version = "{version}"'}


@pytest.mark.parametrize(
    ("pyproject", "files", "is_used"),
    [
        (MATURIN, {}, True),
        ('[build-system]\nrequires = ["setuptools", "Setuptools_Rust"]', {}, True),
        ("", {"setup.py": "try:\n    from setuptools_rust import RustExtension\nfinally: pass"}, True),
        ("", {"hatch_build.py": 'run(["cargo", "build"])', **MANIFEST}, True),
        ("", {"CMakeLists.txt": "find_package(Corrosion)", "rust/Cargo.toml": ""}, True),
        ('[build-system]\nbuild-backend = "own"\nbackend-path = ["ci"]', {"ci/own.py": "'cargo'", **MANIFEST}, True),
        ("", {"meson.build": "project('demo',\n  'c', 'rust')"}, True),
        ('[tool.cibuildwheel.linux]\nbefore-all = "curl -sSf https://sh.rustup.rs | sh"', {}, True),
        ('[tool.truewheel]\nlanguages = "Rust"', {}, True),
        ("", {"setup.py": "# cargo builds the other bindings\nsetup()", **MANIFEST}, False),
        ("", {"setup.py": "setup(description='Plans the cargo of ships')"}, False),
        ('[tool.cibuildwheel.macos]\nbefore-all = "rustup target add aarch64-apple-darwin"', {}, False),
        (MATURIN + "[tool.truewheel]\nlanguages = []", MANIFEST, False),
        (MATURIN + '[tool.truewheel]\nlanguages = ["detected", "fortran"]', MANIFEST, True),
    ],
)
def test_rust_is_fetched_only_for_a_build_that_uses_it(plan, pyproject, files, is_used):
    assert ("rust" in build_layout(plan(pyproject, files)).toolchains) == is_used


@pytest.mark.parametrize(
    ("pyproject", "files", "chosen"),
    [
        ("", needs("1.70"), None),
        ("", needs(LOCKED), None),
        ("", needs("1.200"), "1.200"),
        ("", {"Cargo.toml": '[package]\nrust-version = "1.200"\nnewer = {\n  toml = true,\n}'}, "1.200"),
        (
            '[tool.maturin]\nmanifest-path = "crates/py/Cargo.toml"',
            {
                "crates/py/Cargo.toml": "package.rust-version.workspace = true",
                "Cargo.toml": 'workspace.package.rust-version = "1.200"',
            },
            "1.200",
        ),
        ('[[tool.setuptools-rust.ext-modules]]\nrust-version = ">=1.200.1"', needs("1.70"), "1.200.1"),
        ("", {"rust-toolchain": "\ufeff1.90.0\r\n", **needs("1.70")}, "1.90.0"),
        ("", {"rust-toolchain": '[toolchain]\nchannel = "1.90-x86_64-unknown-linux-gnu"'}, "1.90"),
        ("", {"rust-toolchain.toml": 'toolchain.channel = "stable"'}, None),
        ("", {"rust-toolchain.toml": 'toolchain.components = ["clippy"]'}, None),
        ("", {"rust-toolchain.toml": 'toolchain.channel = "nightly-2025-01-01"'}, "nightly"),
        ('[tool.truewheel]\nenvironment.RUSTUP_TOOLCHAIN = "1.89"', {"rust-toolchain": "1.90"}, "1.89"),
        ('[tool.truewheel]\nlanguages = ["rust"]', {"rust-toolchain": "1.90"}, "1.90"),
        ('[tool.truewheel]\nlanguages = ["rust == 1.94"]', {"rust-toolchain": "nightly", **needs("1.200")}, "1.94"),
    ],
)
def test_choice_of_the_version(plan, pyproject, files, chosen):
    job = plan(MATURIN + pyproject, files)
    assert {name: spec.packages for name, spec in job.chosen_toolchains.items()} == (
        {"rust": (f"rust={chosen}",)} if chosen else {}
    )
    assert job_of(describe_job(job, "demo.whl", [], {}), "demo").chosen_toolchains == job.chosen_toolchains


@pytest.mark.parametrize(("channel", "nearest"), [("1.94.1", "1.94"), ("1.60", "1.90"), ("nightly", "1.96")])
def test_a_version_that_cannot_be_had_is_refused_with_those_that_can(plan, channel, nearest):
    spec = plan(MATURIN, {"rust-toolchain": channel}).chosen_toolchains["rust"]
    with pytest.raises(SettingsError, match=channel) as refusal:
        check_versions("rust", spec, [("rust", version) for version in ("1.60.0", "1.90.0", "1.94.0", "1.96.0")])
    assert refusal.value.hint.startswith("choose from: 1.90, 1.94, 1.96.")
    assert f'languages = ["rust={nearest}"]' in refusal.value.hint


def test_a_cross_build_gets_both_libraries_in_one_version(plan):
    job = plan(MATURIN, {"rust-toolchain": "1.90"}, configs=["cross-compile"])
    assert job.chosen_toolchains["rust-aarch64"].packages == ("rust=1.90", "rust-std-aarch64-unknown-linux-gnu=1.90")


@pytest.mark.parametrize(
    ("languages", "files", "message"),
    [
        ('["rsut"]', {}, "'rsut' is not valid"),
        ('["rust>=1.90"]', {}, "has no valid version"),
        ('["rust=1.90", "rust=1.94"]', {}, "named twice"),
        ('["rust"]', {"rust-toolchain.toml": 'toolchain.path = "/opt/own"'}, "'/opt/own', which is no release"),
    ],
)
def test_refusals(plan, languages, files, message):
    with pytest.raises(SettingsError, match=message):
        plan(f"[tool.truewheel]\nlanguages = {languages}", files)
