"""The decisions of the programs that stand in for rustc and rustup, and of the cache of crates."""

import json
import os
from pathlib import Path

import pytest

from truewheel.guest.wrapper import rustup
from truewheel.guest.wrapper.rustc import Cores, command
from truewheel.guest.wrapper.rustc_cache import Cache
from truewheel.guest.wrapper.rustc_options import joined, value
from truewheel.languages.wrapper import wrapper_settings

RELEASE = "--crate-name demo src/lib.rs --crate-type cdylib -C opt-level=3 -C strip=symbols"
CROSS = f"{RELEASE} --target aarch64-unknown-linux-gnu"


@pytest.fixture
def settings(plan):
    def settings(text="", configs=()):
        return wrapper_settings(plan(f'[tool.truewheel]\nlanguages = "rust"\n{text}', configs=configs))

    return settings


@pytest.mark.parametrize(
    ("line", "text", "configs", "expected"),
    [
        (RELEASE, "", [], {"opt-level": "3", "strip": "", "target-cpu": "", "linker": "cc"}),
        (RELEASE, "", ["avx"], {"target-cpu": "x86-64-v2", "target-feature": "+avx"}),
        (f"{RELEASE} --codegen target_cpu=znver3", "", ["avx2"], {"target-cpu": "znver3"}),
        (f"{RELEASE} -C target-cpu=native", 'drop-flags = "-C target-cpu=native"', [], {"target-cpu": ""}),
        (RELEASE, "", ["debug"], {"opt-level": "0", "debuginfo": "2", "debug-assertions": "on"}),
        (RELEASE, 'optimization = "g"', [], {"opt-level": "0", "debug-assertions": "off"}),
        (RELEASE, 'optimization = "s"', [], {"opt-level": "s"}),
        (RELEASE.replace("=3", "=2"), 'optimization = "s"', [], {"opt-level": "2"}),
        (f"{RELEASE} -C debuginfo=1", "", [], {"debuginfo": "1"}),
        ("--crate-name build_script_build build.rs", "", ["avx2", "debug"], {"target-cpu": "", "debuginfo": ""}),
        (f"{CROSS} -C linker=aarch64-linux-gnu-gcc", "", ["cross-compile"], {"linker": "cc"}),
        (RELEASE, "", ["cross-compile"], {"linker": "/opt/truewheel/gcc/bin/x86_64-conda-linux-gnu-cc"}),
    ],
)
def test_the_options_that_take_effect(settings, line, text, configs, expected):
    made = settings(text, configs)
    args = command(joined(line.split()), made, made["rust"], states_level=False)
    assert {name: value(args, f"-C{name}=") for name in expected} == expected


def test_a_level_that_the_project_states_wins(settings):
    made = settings('optimization = "s"')
    assert value(command(joined(RELEASE.split()), made, made["rust"], states_level=True), "-Copt-level=") == "3"


def test_a_core_is_lent_only_while_rustc_holds_its_token(tmp_path, monkeypatch):
    (lock := tmp_path / "core").touch()
    ours, theirs = Cores([str(lock)]), Cores([str(lock)])
    wanted, taken = set(), []

    def let_rustc_run(_seconds):
        if offering in wanted:
            taken.append(os.read(pipes[offering][0], 1))

    def offer(cores):
        nonlocal offering
        offering = cores
        cores.offer()
        return len(taken)

    offering = None
    pipes = {it: [*map(int, it.variables["CARGO_MAKEFLAGS"].rpartition("=")[2].split(","))] for it in (ours, theirs)}
    monkeypatch.setattr("time.sleep", let_rustc_run)
    assert offer(theirs) == 0
    wanted |= {ours, theirs}
    assert (offer(ours), offer(theirs)) == (1, 1)
    os.write(pipes[ours][1], b"|")
    ours.collect()
    assert offer(theirs) == 2


@pytest.fixture
def cached(settings, write, tmp_path):
    """Keeps a compile that did these things. Returns a function that tells whether it is restored."""

    def cached(*did, links=""):
        write({"src/lib.rs": "one", "data/a": "a", "libs/libfoo.a": "code", "out/libdep-1.rmeta": "meta"}, ".")
        made, output = settings(), tmp_path / "out/libdemo.rlib"
        made["records"] = str(tmp_path)
        made["cache"] = {"folder": str(tmp_path / "cache"), "key": "key", "tracer": ""}
        args = [f"--crate-type={'bin' if links else 'lib'}", f"--out-dir={tmp_path}/out", "-Clinker=cc"]
        args += ["-Clink-arg=-Ldata"] if links else []
        output.write_text("result")
        Path("first.reads").write_text("".join(f"{entry}\0" for entry in ("rsrc/lib.rs", *did)))
        if links:
            Path("first.inputs").write_text(f"out: {links}\n\n{links}:\n")
        notice = json.dumps({"$message_type": "artifact", "artifact": str(output)}, separators=",:").encode()
        Cache(args, {"SET": "1"}, made, str(tmp_path / "first")).keep(notice)

        def is_restored(**env):
            output.unlink(missing_ok=True)
            said = Cache(args, {"SET": "1", **env}, made, str(tmp_path / "second")).restore()
            assert (said == notice) == (output.exists() and output.read_text() == "result")
            return said == notice

        return is_restored

    return cached


@pytest.mark.parametrize(
    ("did", "links", "changed"),
    [
        ([], "", "src/lib.rs"),
        (["rdata/missing"], "", "data/missing"),
        (["ddata"], "", "data/new"),
        (["rout/libdep-1.rmeta"], "", "out/libdep-1.rmeta"),
        (["xcc"], "libs/libfoo.a", "libs/libfoo.a"),
        (["xcc"], "libs/libfoo.a", "data/libfoo.so"),
    ],
)
def test_a_crate_is_restored_until_something_that_it_looked_at_changes(cached, write, did, links, changed):
    is_restored = cached("dout", "wout/libdemo.rlib", "vCARGO_MAKEFLAGS", *did, links=links)
    write({"out/libother-2.rlib": "cargo was quicker this time", "data/a": "unread"}, ".")
    assert is_restored(CARGO_MAKEFLAGS="-j9", UNREAD="1")
    write({changed: "changed"}, ".")
    assert not is_restored()


def test_a_variable_counts_even_if_it_was_not_set(cached):
    is_restored = cached("vSET", "vUNSET")
    assert (is_restored(), is_restored(SET="2"), is_restored(UNSET="")) == (True, False, False)


@pytest.mark.parametrize("did", ["xgit", "wdata/a"])
def test_a_macro_that_runs_a_program_or_writes_a_file_is_run_every_time(cached, did):
    assert not cached(did)()


def test_a_damaged_entry_is_a_miss(cached, tmp_path):
    is_restored = cached()
    (entry,) = tmp_path.glob("cache/units/*/*/*")
    entry.write_bytes(entry.read_bytes().replace(b"result", b"resul7"))
    assert not is_restored()


@pytest.fixture
def run_rustup(settings, write, monkeypatch, tmp_path):
    def run_rustup(line, *, is_named=False):
        folder = write({".inventory/packages.json": '[{"name": "rust", "version": "1.96.0"}]'}, "rust")
        monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
        program, *args = line.split()
        rustup.rustup(program, args, settings()["rust"] | {"folder": str(folder), "is_named": is_named})

    return run_rustup


def test_rustup_goes_on_with_the_locked_rust(run_rustup, tmp_path, capsys):
    run_rustup("rustup-init -y --profile minimal --default-toolchain=stable -t aarch64-apple-darwin")
    assert os.readlink(tmp_path / "home/bin/cargo") == "/usr/bin/cargo"
    assert "PATH" in (tmp_path / "home/env").read_text()
    assert "aarch64-apple-darwin is not added" in capsys.readouterr().err
    for line in ("default 1.96", "toolchain install 1.96.0 --profile minimal", "set profile minimal", "update"):
        run_rustup(f"rustup {line}")


@pytest.mark.parametrize(
    ("line", "version"),
    [
        ("rustup-init -y --default-toolchain 1.9", "1.9"),
        ("rustup default nightly-2025-01-01", "1.96.0"),
        ("rustup override set 1.90.0", "1.90.0"),
        ("rustup target add x86_64-unknown-linux-gnu --toolchain beta", "1.96.0"),
    ],
)
def test_rustup_refuses_another_toolchain_unless_the_settings_have_chosen(run_rustup, capsys, line, version):
    with pytest.raises(SystemExit, match=rf'languages = \["rust={version}"\]'):
        run_rustup(line)
    run_rustup(line, is_named=True)
    assert "takes the place of" in capsys.readouterr().err
