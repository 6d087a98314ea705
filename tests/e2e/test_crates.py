"""The real cargo, against a registry of the test's own."""

import json
import re
import tomllib

import pytest

from support.crates import Registry
from support.project import module

pytestmark = pytest.mark.slow

_PRINTS = 'fn main() {{ println!("#define {} \\"{{}}\\"", {}); }}'


@pytest.fixture
def registry(tmp_path):
    made = Registry(tmp_path / "registry")
    made.publish("alpha", "1.0.0", only_on_windows={"windows": "0.1"})
    made.publish("windows", "0.1.0")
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


def test_cargo_gets_pinned_crates_and_then_those_of_its_own_lock(project, registry, sandbox):
    options = {"env": registry.variables, "sandbox": sandbox}
    script = "cargo run -q > answer.h && cat Cargo.lock && echo end of lock"
    _uses_cargo(project, script)
    first = project.build(**options)
    assert first.evaluate() == "1.0.0"

    registry.publish("alpha", "1.1.0"), registry.publish("windows", "0.1.1")
    registry.amend("alpha", "1.0.0", yanked=True)
    project.write("Cargo.lock", _printed_lock(first))
    _uses_cargo(project, "CARGO_HOME=/tmp/home CARGO_NET_OFFLINE=true cargo run -q --frozen > answer.h")
    assert project.build("--offline", **options).evaluate() == "1.0.0"


def test_an_edit_is_noticed_and_a_release_is_rebuilt_with_every_crate(project, registry):
    tool = {"src/main.rs": _PRINTS.format("TOOL", "alpha::VERSION")}
    registry.publish("tool", "1.0.0", {"alpha": "1"}, files=tool)
    script = "cargo install -q --debug tool && ~/.cargo/bin/tool && cargo run -q > answer.h"
    _uses_cargo(project, script)
    (record,) = tomllib.loads(project.lock(env=registry.variables).read_text())["served"]
    assert [pin["name"] for pin in record["pins"]] == ["alpha", "tool", "windows"]

    registry.publish("alpha", "2.0.0")
    _uses_cargo(project, script, 'alpha = "2"')
    assert "does not pin the version of the crate alpha" in project.build("--locked", env=registry.variables).refusal(2)

    project.write("MANIFEST.in", "include Cargo.toml src/*\n")
    project.make_releasable()
    released = project.release(env=registry.variables)
    assert released.status == 0, released.output
    statement = json.loads(next(project.out.rglob("*provenance*")).read_text())
    names = {it["name"] for it in statement["predicate"]["buildDefinition"]["resolvedDependencies"]}
    assert {"alpha-1.0.0.crate", "alpha-2.0.0.crate", "tool-1.0.0.crate"} <= names
