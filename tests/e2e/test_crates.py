"""The real cargo, against a registry of the test's own."""

import re
import tomllib

import pytest

from support.crates import Registry
from support.downloads import Site
from support.project import Project, module
from support.servers import serving

pytestmark = pytest.mark.slow

_PRINTS = 'fn main() {{ println!("#define {} \\"{{}}\\"", {}); }}'


@pytest.fixture
def registry(tmp_path):
    made = Registry(tmp_path / "registry")
    made.publish("alpha", "1.0.0", only_on_windows={"windows-only": "0.1"})
    made.publish("windows-only", "0.1.0")
    return made


def _uses_cargo(project, script, needs='alpha = "1"', value="alpha::VERSION"):
    """A hook's program writes the header of a C module, which costs far less than PyO3."""
    project.write(
        "Cargo.toml", f'package = {{ name = "own", version = "0.1.0", edition = "2021" }}\n[dependencies]\n{needs}'
    )
    project.write("src/main.rs", _PRINTS.format("ANSWER", value))
    project.write("native.c", module(text="ANSWER", prelude='#include "answer.h"'))
    project.settings(languages=["rust"], before_build=script)


def _printed_lock(built):
    return re.search(r"(?s)# This file is automatically.*?\nend of lock", built.log)[0].removesuffix("end of lock")


def test_cargo_gets_pinned_crates_and_then_those_of_its_own_lock(project, registry):
    script = "cargo run -q > answer.h && cat Cargo.lock && echo end of lock"
    _uses_cargo(project, script)
    first = project.build(env=registry.variables)
    assert first.evaluate() == "1.0.0"

    registry.publish("alpha", "1.1.0"), registry.publish("windows-only", "0.1.1")
    registry.amend("alpha", "1.0.0", yanked=True)
    project.write("Cargo.lock", lock := _printed_lock(first))
    _uses_cargo(project, "CARGO_HOME=/tmp/home CARGO_NET_OFFLINE=true cargo run -q --frozen > answer.h")
    assert project.build("--offline", env=registry.variables).evaluate() == "1.0.0"

    project.write("Cargo.lock", lock.replace(registry.entries["windows-only", "0.1.0"]["cksum"], "0" * 64))
    assert "windows-only-0.1.0.crate does not have the SHA-256" in project.build(env=registry.variables).refusal(2)


def test_an_edit_is_noticed_and_a_release_is_rebuilt_with_every_crate(project, registry):
    tool = {"src/main.rs": _PRINTS.format("TOOL", "alpha::VERSION")}
    registry.publish("tool", "1.0.0", {"alpha": "1"}, files=tool)
    script = "cargo install -q --debug tool && ~/.cargo/bin/tool && cargo run -q > answer.h"
    _uses_cargo(project, script)
    (record,) = tomllib.loads(project.lock(env=registry.variables).read_text())["served"]
    assert [pin["name"] for pin in record["pins"]] == ["alpha", "tool", "windows-only"]

    registry.publish("alpha", "2.0.0")
    _uses_cargo(project, script, 'alpha = "2"')
    assert "does not pin the version of the crate alpha" in project.build("--locked", env=registry.variables).refusal(2)

    project.write("MANIFEST.in", "include Cargo.toml src/*\n")
    project.make_releasable()
    released = project.release(env=registry.variables)
    assert released.status == 0, released.output
    names = project.released_dependencies().keys()
    assert {"alpha-1.0.0.crate", "alpha-2.0.0.crate", "tool-1.0.0.crate"} <= names


def test_git_dependencies_and_other_registries_come_from_listed_hosts(project, registry, tmp_path):
    other = Registry(tmp_path / "site")
    other.publish("private", "3.0.0")
    library = Project(other.folder / "library.git", None)
    library.write("Cargo.toml", 'package = { name = "library", version = "0.1.0" }\ndependencies.alpha = "1"')
    library.write("src/lib.rs", 'pub const TEXT: &str = "first";')
    library.commit()
    with serving(Site(other.folder)) as site:
        project.write(".cargo/config.toml", f'registries.other.index = "{other.serve_at(site.url)}"')
        needs = f'library.git = "{site.url}/library.git"\nprivate = {{ version = "3", registry = "other" }}'
        script = "cargo run -q > answer.h && cat Cargo.lock && echo end of lock"
        _uses_cargo(project, script, needs, "library::TEXT.to_owned() + private::VERSION")
        assert f'download-hosts = ["{site.host}"]' in project.build(env=registry.variables).refusal()
        assert not site.requests

        project.settings(download_hosts=[site.host])
        first = project.build(env=registry.variables)
        assert first.evaluate() == "first3.0.0"
        project.write("Cargo.lock", lock := _printed_lock(first))
        project.lock(env=registry.variables)

        old = library.git("rev-parse", "HEAD").strip()
        library.write("src/lib.rs", 'pub const TEXT: &str = "second";')
        library.commit()
        project.write("Cargo.lock", lock.replace(old, library.git("rev-parse", "HEAD").strip()))
        assert project.build("--locked", env=registry.variables).evaluate() == "second3.0.0"
    assert project.build("--locked", "--offline", env=registry.variables).evaluate() == "second3.0.0"
