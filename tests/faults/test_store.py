"""A store that is shared, pruned, damaged or full."""

import shutil
import subprocess

import pytest

from support.command import PYTHON, truewheel
from support.processes import is_running
from support.project import Project, module


def _replace(path, content):
    mode, times = path.stat().st_mode, (path.stat().st_atime_ns, path.stat().st_mtime_ns)
    path.unlink()
    path.write_bytes(content)
    path.chmod(mode)
    subprocess.run(["touch", "-d", f"@{times[1] / 1e9:.9f}", path], check=True)


@pytest.mark.slow
def test_two_runs_at_once_fill_one_store_and_one_output_folder(site, sandbox, tmp_path):
    site.sandbox = sandbox
    site.forget("prefixes/base-*", "environments/*", "downloads/*", "skeletons/*")
    other = Project(tmp_path / "other", site.project.out)
    other.pyproject["project"]["name"] = "second"
    other.save()
    processes = [site.start(cache=True), site.start(cache=True), site.start(cache=True, source=other.folder)]
    outcomes = [site.finish(process) for process in processes]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0], [outcome.output for outcome in outcomes]
    assert [wheel.name[:10] for wheel in outcomes[0].wheels] == ["sample-2.0", "second-2.0"]
    assert truewheel("audit", *outcomes[0].wheels).status == 0
    assert outcomes[0].log.count("==> truewheel: deliver") == 1
    assert not site.entries("scratch/*")


def test_prune_during_a_run_leaves_it_what_it_uses_and_takes_the_rest(site, sandbox):
    site.unshare()
    site.sandbox = sandbox
    site.project.settings(
        before_build=f"sh -c 'until [ -e /tmp/go ]; do sleep 0.05; done' {site.word}", test_command="true"
    )
    (unused := site.store / "v1/results" / ("0" * 24)).mkdir(parents=True)
    process = site.start(cache=True)
    site.wait(process, lambda: is_running(site.word))
    pruned = truewheel("cache", "prune", "--all", env=site.env | {"DOCKER_HOST": "unix:///none"})
    assert "entries stay, since a build that is running uses them" in pruned.output
    assert not unused.exists()
    for folder in site.entries("scratch/*/tmp*"):
        (folder / "go").touch()
    assert site.finish(process).evaluate() == 7

    assert "prefixes" in truewheel("cache", "info", env=site.env).output
    assert "Removed nothing" in truewheel("cache", "prune", env=site.env).output
    assert truewheel("cache", "prune", "--older-than", "0", env=site.env | {"DOCKER_HOST": "unix:///none"}).status == 0
    assert "holds 0 bytes" in truewheel("cache", "info", env=site.env).output


def test_what_is_truncated_or_altered_is_named_and_made_again(site, sandbox):
    site.unshare()
    site.sandbox = sandbox
    expected = site.build(cache=True).wheel.read_bytes()
    (header,) = site.entries(f"prefixes/python-{PYTHON}-*/include/*/longobject.h")
    _replace(header, header.read_bytes().replace(b"PyLong_FromLong(long)", b"PyLong_FromLong(char)"))
    (script,) = site.entries("environments/*/lib/*/site-packages/setuptools/build_meta.py")
    _replace(script, b"")
    for path in (*site.entries("downloads/*/file"), *site.entries("results/*/*.whl"), *site.entries("resolutions/*")):
        _replace(path, path.read_bytes()[:100])

    assert "without --offline" in site.build("--offline", cache=True).output
    built = site.build(cache=True)
    assert built.wheel.read_bytes() == expected
    assert "build_meta.py was changed" in built.output
    assert "it is not setuptools-" in built.output
    assert "the stored result is damaged" in built.output
    assert b"(char)" not in header.read_bytes()


@pytest.mark.slow
def test_an_altered_package_in_the_cache_is_not_installed(site):
    site.forget("prefixes/base-*")
    assert site.build().wheel
    (program,) = site.entries("conda-packages/sed-*/bin/sed")
    _replace(program, b"#!/bin/sh\n")
    (site.entries("prefixes/base-*")[0] / "bin/added").touch()
    assert "bin/added was added" in site.build().output
    assert site.entries("prefixes/base-*/bin/sed")[0].read_bytes().startswith(b"\x7fELF")


@pytest.mark.slow
def test_a_disk_that_fills_during_a_build(site, sandbox, small_disk):
    site.unshare()
    site.sandbox, disk = sandbox, small_disk("1500m")
    subprocess.run(["cp", "-a", site.store, disk], check=True)
    site.store = site.env["TRUEWHEEL_CACHE"] = disk / "store"
    site.project.settings(before_build="cat /dev/zero > /tmp/ballast 2> /dev/null || true")
    refusal = site.build().refusal(3)
    assert f"{site.store}, is full" in refusal
    assert "cache prune" in refusal
    site.assert_recovers()


@pytest.mark.slow
def test_a_disk_too_small_for_the_toolchain(site, small_disk):
    env = {"TRUEWHEEL_CACHE": small_disk("20m")}
    refusal = site.build(env=env).refusal(3)
    assert "No space left on device" in refusal
    assert "the disk is full" in refusal
    assert "too full" in truewheel("doctor", "--offline", env=env).output
    assert not list(env["TRUEWHEEL_CACHE"].glob("v1/scratch/*"))


@pytest.mark.slow
@pytest.mark.parametrize("size", ["4k", "200k"])
def test_an_output_folder_too_small_for_the_wheel(site, small_disk, size):
    site.project.out = small_disk(size) / "out"
    site.project.write(
        "native.c", module("noise[7]", prelude='extern char noise[]; __asm__("noise: .incbin \\"noise\\"");')
    )
    site.project.settings(before_build="head -c 300000 /dev/urandom > noise", waive=["cpu-level", "float-mode"])
    assert "No space left on device" in site.build().refusal(3)
    small_disk("5m")
    site.assert_recovers()


def test_the_next_run_clears_a_killed_ones_partial_wheel(site):
    site.project.out.mkdir()
    (site.project.out / ".0123456789ab.partial").write_bytes(b"half")
    shutil.copy(__file__, mine := site.project.out / "notes.partial.txt")
    site.assert_recovers()
    assert mine.exists()
