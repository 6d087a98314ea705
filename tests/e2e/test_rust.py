"""The real rustc and cargo, through setuptools-rust and maturin."""

import gzip
import hashlib
import json

import pytest

from support.crates import Registry

_RUSTUP = "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y && . $HOME/.cargo/env && rustup default stable"
_PROGRAM = 'fn main() { println!("alpha {}", alpha::VERSION); }'


def _units(built, cache):
    events = json.loads(gzip.decompress((built.out / ".reports/profile.json.gz").read_bytes()))["traceEvents"]
    return {event["name"] for event in events if event.get("args", {}).get("cache") == cache}


def _components(built):
    (text,) = (it for name, it in built.members.items() if name.endswith("/sboms/truewheel.cdx.json"))
    return {component["name"]: component for component in json.loads(text)["components"]}


def test_a_module_is_built_and_an_edit_compiles_only_what_it_reaches(project):
    project.replace_with("rust")
    first = project.build("--config", "avx2", cache=True)
    assert first.job["findings"] == []
    assert b".symtab" not in first.binary
    (symbols,) = project.out.glob(".reports/symbols/.build-id/*/*.debug")
    assert b"answer" in symbols.read_bytes()
    everything = {"src/lib.rs", "parts/src/lib.rs", "parts/build.rs", "parts/number.c", "macros/src/lib.rs"}
    assert _units(first, "miss") == everything
    assert first.evaluate() == "one 7 own+avx2"

    project.write("words/second.txt", "two")
    second = project.build("--config", "avx2", cache=True)
    assert _units(second, "miss") == {"src/lib.rs"}
    assert second.evaluate() == "one+two 7 own+avx2"

    project.write("parts/src/lib.rs", "pub fn number() -> i32 { seven }")
    said = project.build("--config", "avx2", cache=True).refusal()
    assert "error[E0425]: cannot find value `seven`" in said
    assert "1 | pub fn number()" in said


@pytest.mark.slow
def test_bytes_are_the_same_in_both_sandboxes_for_any_jobs_and_from_the_cache(project, both_sandboxes):
    project.replace_with("rust")
    built = project.build("--jobs", "1", sandbox="bwrap", cache=True)
    assert built.evaluate() == "one 7 own"
    content = built.wheel.read_bytes()
    assert project.build("--jobs", "3", sandbox="docker").wheel.read_bytes() == content

    project.write("NOTES", "No crate reads this.")
    again = project.build(sandbox="bwrap", cache=True)
    assert again.wheel.read_bytes() == content
    assert not _units(again, "miss")

    project.write("parts/number.c", "int from_c(void) { return 8; }")
    assert project.build(sandbox="bwrap", cache=True).evaluate() == "one 8 own"


@pytest.mark.slow
def test_a_module_is_cross_compiled(project):
    project.replace_with("rust")
    test = """python -c 'import sample; assert sample.answer() == "one 7 own+checks"'"""
    config = project.write("own.toml", f"assertions = true\ntest-command = {json.dumps(test)}")
    built = project.build("--config", f"cross-compile,{config}")
    assert built.wheel.name.endswith("manylinux_2_17_aarch64.whl")
    assert "rust-std-aarch64-unknown-linux-gnu" in _components(built)


@pytest.mark.slow
def test_maturin_builds_a_program_after_a_hook_that_installs_rustup(project, tmp_path):
    registry = Registry(tmp_path / "registry")
    registry.publish("alpha", "1.0.0", files={"LICENSE": "Do as you please."})
    registry.publish("helper", "1.0.0")
    manifest = 'package = { name = "sample", version = "2.0.0", edition = "2021" }\n'
    project.write("Cargo.toml", f'{manifest}dependencies.alpha = "1"\nbuild-dependencies.helper = "1"\n')
    project.write("build.rs", "fn main() { let _ = helper::VERSION; }")
    project.write("src/main.rs", _PROGRAM)
    project.pyproject["build-system"] = {"requires": ["maturin"], "build-backend": "maturin"}
    project.settings("maturin", bindings="bin")
    project.settings(before_all=_RUSTUP, test_command="sample | grep 'alpha 1.0.0'")
    project.settings(environment={"RUSTFLAGS": "-C target-cpu=native"})
    options = {"env": registry.variables}
    assert 'drop-flags = ["-Ctarget-cpu=native"]' in project.build(**options).refusal()

    project.settings(drop_flags=["-Ctarget-cpu=native"])
    built = project.build(**options)
    components = _components(built)
    checksum = hashlib.sha256(registry.file("alpha", "1.0.0").read_bytes()).hexdigest()
    assert (components["alpha"]["purl"], components["alpha"]["hashes"][0]["content"]) == (
        "pkg:cargo/alpha@1.0.0",
        checksum,
    )
    assert "helper" not in components
    licences = {name.partition("/third-party/")[2] for name in built.members}
    assert {"alpha/1.0.0/LICENSE", "rust-std-x86_64-unknown-linux-gnu/LICENSE-MIT"} <= licences
