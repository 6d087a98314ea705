"""A release that is made in parts, and gathered."""

import json
import re
import shutil
import tomllib
import zipfile

import pytest

from support import fakes
from support.wheels import write_wheel
from truewheel.guest import paths

_MATRIX = 'python = ["3.12", "3.13"]\n'
_WINDOWS = 'include = [{ platform = "windows", archs = "AMD64" }]\n'
_CELLS = ("cp312-x86_64-release", "cp313-x86_64-release")


@pytest.fixture
def run(sample, monkeypatch):
    """Runs `truewheel release` in the checkout, as a pipeline does. Starting twine would take most of the time."""
    monkeypatch.setattr("truewheel.release.gates._twine_check", lambda *_: ())

    def run(*flags, out="dist", status=0, **options):
        done = sample.truewheel("release", "--matrix", "all", "--out", out, *flags, cwd=sample.folder, **options)
        assert done.status == status, done.output
        assert (sample.folder / out).exists() == (status == 0)
        return done.output

    return run


def _prepare(sample, matrix=_MATRIX):
    sample.write("ci/all.toml", matrix)
    sample.settings(test_command="pytest")
    sample.make_releasable()


def _make_parts(run, cells=_CELLS):
    run("--sdist-only", out="parts/sdist")
    for cell in cells:
        run("--sdist", "parts/sdist", "--only", cell, out=f"parts/deep/{cell}")


def _manifest(sample):
    return json.loads((sample.folder / "dist/manifest.json").read_bytes())


def test_parts_and_loose_wheels_become_one_release_without_a_sandbox(sample, run):
    _prepare(sample, _MATRIX + _WINDOWS)
    run("--sdist-only", out="parts/sdist")
    assert (len(sample.fake.calls("BuildSdist")), sample.fake.calls("BuildWheel")) == (2, [])
    for cell in _CELLS:
        run("--sdist", "parts/sdist", "--only", cell, out=f"parts/deep/{cell}")
        assert (sample.fake.calls("BuildSdist"), len(sample.fake.calls("BuildWheel"))) == ([], 2)
    loose = [write_wheel(sample.folder / "parts/windows", f"{it}-{it}-win_amd64").name for it in ("cp312", "cp313")]
    for name in (f"{loose[0]}.publish.attestation", "junit.xml", "sample-2.0.tar.gz", ".reports/old.whl", "._a.whl"):
        sample.write(f"parts/windows/{name}", "{}")
    for command in ("verify", "publish"):
        assert "is only a part of a release" in sample.truewheel(command, sample.folder / "parts/sdist").refusal(2)

    output, dist = run("--gather", "parts"), sample.folder / "dist"
    assert sample.fake.guests == []
    assert "parts/windows/sample-2.0.tar.gz is not gathered" in output
    manifest = _manifest(sample)
    assert manifest["version"] == 2
    assert [(it["job"], it["hermetic"]) for it in manifest["builds"]] == [(cell, True) for cell in _CELLS]
    assert manifest["gathered"][1] == {
        "wheel": loose[1],
        "cells": ["cp313-win_amd64"],
        "has-tests": True,
        "hermetic": False,
    }
    subjects = json.loads((dist / "provenance.intoto.json").read_bytes())["subject"]
    assert [it["annotations"]["hermetic"] for it in subjects[:4]] == [True, True, False, False]
    jobs = json.loads((dist / ".reports/run.json").read_bytes())["jobs"]
    assert all(job["checks"][0]["tests"] and "$ pytest" in (dist / job["log"]).read_text() for job in jobs)
    assert (dist / f".reports/parts/{_CELLS[1]}/profile.json.gz").exists()
    attestation = dist / f"{loose[0]}.publish.attestation"
    assert attestation.exists()
    attestation.unlink()

    rebuilt = sample.truewheel("verify", dist, "--rebuild")
    assert "2 of 4 wheels rebuilt to the same bytes" in rebuilt.output
    assert f"not rebuilt, since it was only gathered: {loose[0]}" in rebuilt.output
    assert sample.truewheel("publish", dist, "--index-dir", "index").output.count("written") == 5
    (dist / loose[0]).write_text("")
    assert f"{loose[0]}: it was changed" in sample.truewheel("verify", dist).refusal(1)


def test_what_no_part_has_is_built_and_other_pins_get_a_lock_of_their_own(sample, run):
    _prepare(sample, 'python = "3.12"\nconfigs = ["release", "release,avx2"]')
    sample.network.wheel("setuptools", "70.0")
    run("--python", "3.12", "--only", _CELLS[0], out="parts/one")
    sample.network.wheel("setuptools", "80.0")
    run("--gather", "parts")
    assert (sample.fake.calls("BuildSdist"), len(sample.fake.calls("BuildWheel"))) == ([], 2)
    manifest, dist = _manifest(sample), sample.folder / "dist"
    pins = [tomllib.loads((dist / it["lock"]).read_text())["resolutions"][0]["files"] for it in manifest["builds"]]
    assert [files[0]["file"].split("-")[1] for files in pins] == ["70.0", "80.0"]
    assert manifest["version"] == 2
    assert len(set(re.findall(r"setuptools-\d+", (dist / "provenance.intoto.json").read_text()))) == 2
    assert "2 of 2 wheels rebuilt" in sample.truewheel("verify", dist, "--rebuild").output


def test_whole_releases_are_gathered_too(sample, run):
    _prepare(sample)
    for python in ("3.12", "3.13"):
        run("--python", python, out=f"wholes/{python}")
    run("--gather", "wholes/3.12", "--gather", "wholes")
    assert sample.fake.guests == []
    assert (_manifest(sample)["version"], len(_manifest(sample)["builds"])) == (1, 2)


def test_every_part_that_does_not_belong_is_refused_at_once(sample, run, monkeypatch):
    _prepare(sample)
    run("--only", _CELLS[0], out="parts/old")
    sample.git("tag", "-d", "v2.0")
    sample.write("README", "")
    sample.git("add", "README")
    sample.git("commit", "-q", "-m", "More")
    _make_parts(run, _CELLS[:1])
    parts, second = sample.folder / "parts", ("--only", _CELLS[1])
    shutil.copytree(parts / "deep" / _CELLS[0], parts / "twice")
    shutil.copytree(parts / "sdist", parts / "unhidden", ignore=shutil.ignore_patterns(".*"))
    (policy := sample.folder.parent / "lax.toml").write_text('waive = ["reproducible"]')
    flags = (*second, "--no-test", "--policy", policy)
    run(*flags, out="parts/lax", env={"CIBW_ENVIRONMENT": "FAST=1"})
    with monkeypatch.context() as patch:
        patch.setattr("truewheel.release.draft.__version__", "0.0.9")
        run("--sdist-only", out="parts/ancient")
    with monkeypatch.context() as patch:
        patch.setattr(
            "support.fakes._Backend.metadata", lambda *_: "Metadata-Version: 2.2\nName: sample\nVersion: 2.0\n"
        )
        run("--sdist-only", out="parts/unlike")

    output = run("--gather", "parts", status=1)
    assert sample.fake.guests == []
    for name, fault in {
        "old": "it was made from commit",
        "twice": f"it holds the cell {_CELLS[0]}, as parts/deep/",
        "unhidden": "it is not the part that was made",
        "lax": "it was made otherwise; what differs is the policy's 'waive', the setting 'environment', --no-test",
        "ancient": "another truewheel made it (0.0.9",
        "unlike": "its sdist is not the same bytes as that of parts/sdist",
    }.items():
        assert re.search(rf"error +gather +parts/{name} +{re.escape(fault)}", output), output
    stray = run("--gather", "parts/deep", "--python", "3.13", status=1)
    assert 'include = [{ configs = "release", python = "3.12" }]' in stray
    assert "made from commit" in run("--sdist", "parts/old", *second, out="parts/new", status=1)


@pytest.mark.parametrize("is_same", [True, False])
def test_a_wheel_for_all_pythons_is_released_once_and_was_tested_on_each(sample, run, is_same):
    def on_build(guest):
        guest.tag = "py3-none"
        guest.files["sample/built-on"] = b"" if is_same else guest.python.encode()

    sample.fake.on_build = on_build
    _prepare(sample)
    _make_parts(run)
    assert ("are built again" not in run("--gather", "parts")) == is_same == (sample.fake.guests == [])
    (build,) = _manifest(sample)["builds"]
    assert (build["job"], list(build["tests"])) == (_CELLS[0], ["3.12", "3.13"])
    assert zipfile.ZipFile(sample.folder / "dist" / build["wheel"]).read("sample/built-on") in (b"", b"3.12")


def test_a_shared_wheel_of_a_later_python_gives_way_to_that_of_the_oldest(sample, run):
    sample.fake.on_build = lambda guest: setattr(guest, "tag", f"py{guest.python.replace('.', '')}-none")
    _prepare(sample)
    _make_parts(run, _CELLS[1:])
    run("--gather", "parts")
    (build,) = _manifest(sample)["builds"]
    assert ("-py312-none-" in build["wheel"], list(build["tests"])) == (True, ["3.12", "3.13"])


def test_the_sources_are_checked_once_and_the_findings_of_parts_arrive(sample, run, monkeypatch):
    _leave_out(monkeypatch, "sample/extra.py")
    sample.write("sample/extra.py", "")
    sample.write("release/policy.toml", 'waive = ["reproducible"]')
    sample.fake.on_build = lambda guest: guest.files.update({"sample/place": str(guest.folders).encode()})
    _prepare(sample)
    outputs = [run("--sdist-only", out="parts/sdist")]
    # What the comparison leaves among the reports is no change of the checkout.
    flags = ("--sdist", "parts/sdist", "--reports", "wheelhouse")
    outputs += [run(*flags, "--only", cell, out=f"parts/{cell}") for cell in _CELLS]
    outputs.append(run("--gather", "parts"))
    assert [it.count("the checkout is built too") for it in outputs] == [0, 1, 0, 0]
    found = [(it["check"], it["severity"]) for it in _manifest(sample)["findings"] if it["check"] != "metadata"]
    assert sorted(found) == [("reproducible", "waived")] * 2 + [("sources", "warning")]
    assert "the checkout is built too" in run("--gather", f"parts/{_CELLS[1]}", "--python", "3.13", out="other")


def test_a_locked_release_takes_only_locked_parts(sample, run):
    sample.lock("--python", "3.12")
    _prepare(sample, 'python = "3.12"')
    run("--sdist-only", out="free")
    run("--sdist-only", "--locked", out="locked")
    assert "what differs is --locked" in run("--gather", "free", "--locked", status=1)
    assert (
        "cp312-x86_64-release"
        in sample.truewheel("release", "--matrix", "all", "--gather", "locked", "--dry-run", cwd=sample.folder).output
    )
    run("--gather", "locked")


def test_a_release_needs_no_hermetic_cell(sample, run):
    _prepare(sample, f'{_MATRIX}{_WINDOWS}exclude = ["*-release"]')
    write_wheel(sample.folder / "wheels", "cp310-abi3-win_amd64")
    assert "an sdist, and 1 wheel that was only gathered" in run("--gather", "wheels")
    assert "Nothing was rebuilt" in sample.truewheel("verify", sample.folder / "dist", "--rebuild").output


def test_handed_cells_that_each_gave_the_wheel_for_all_pythons(sample, run):
    _prepare(sample, f'{_MATRIX}{_WINDOWS}exclude = ["*-release"]')
    folders = [sample.folder / f"parts/part-{python}-win_amd64" for python in ("cp312", "cp313")]
    wheels = [write_wheel(it, "py3-none-win_amd64", info={"BUILT-IN": it.name}) for it in folders]
    assert "2 wheels have this name" in run("--gather", "parts", status=1)
    write_wheel(folders[1], "py3-none-win_amd64", info={"BUILT-IN": folders[0].name})
    with zipfile.ZipFile(wheels[1], "a") as packed_otherwise:
        packed_otherwise.mkdir("sample")
    run("--gather", "parts")
    assert (sample.folder / "dist" / wheels[0].name).read_bytes() == wheels[0].read_bytes()
    folders[1].rename(folders[1].with_name("again"))
    assert "2 wheels have this name" in run("--gather", "parts", out="other", status=1)


def _leave_out(monkeypatch, *names):
    pack = fakes._write_sdist
    monkeypatch.setattr(
        fakes, "_write_sdist", lambda path, files: pack(path, {k: v for k, v in files.items() if k not in names})
    )


def test_a_hook_that_the_sdist_lacks_is_lent_and_kept_for_a_rebuild(sample, run, monkeypatch):
    def on_build(guest):
        top = guest.folders[paths.SOURCE]
        seen = [it for it in (*lacking, ".git") if (top / it).exists()]
        guest.files["sample/seen"] = " ".join(seen).encode()

    lacking = ("ci/deps.sh", "tools/versions.env", "sample/forgotten.py")
    _leave_out(monkeypatch, *lacking)
    for name in lacking:
        sample.write(name, "")
    sample.fake.on_build = on_build
    sample.settings(before_all="bash ci/deps.sh")
    _prepare(sample)
    _make_parts(run)
    assert "add `include ci/deps.sh` to MANIFEST.in" in run("--gather", "parts")
    manifest, dist = _manifest(sample), sample.folder / "dist"
    (lent,) = {it["checkout"] for it in manifest["builds"]}
    assert (manifest["version"], lent in (dist / "provenance.intoto.json").read_text()) == (2, True)
    assert (
        zipfile.ZipFile(dist / manifest["builds"][0]["wheel"]).read("sample/seen") == b"ci/deps.sh tools/versions.env"
    )
    assert "2 of 2 wheels rebuilt" in sample.truewheel("verify", dist, "--rebuild").output
    (dist / lent).unlink()
    assert f"{lent}: it is missing" in sample.truewheel("verify", dist).refusal(1)


def test_nothing_is_lent_unasked_and_no_secret_at_all(sample, run, monkeypatch):
    _leave_out(monkeypatch, "ci/deps.sh")
    sample.write("ci/deps.sh", "echo hunter2-of-the-maker")
    sample.settings(before_all="echo", environment_pass=["API_TOKEN"])
    _prepare(sample, 'python = "3.12"')
    run()
    assert not (sample.folder / "dist/checkout").exists()
    sample.settings(before_all="sh {project}/ci/deps.sh")
    sample.commit()
    output = run("--nightly", out="other", status=1, env={"API_TOKEN": "hunter2-of-the-maker"})
    assert "ci/deps.sh holds the value of API_TOKEN" in output


def test_the_log_of_an_sdist_alone_holds_no_private_value(sample, run):
    sample.fake.on_sdist = lambda guest: guest.say("FLAVOUR=only-the-maker-knows")
    _prepare(sample)
    run("--sdist-only", env={"CIBW_ENVIRONMENT": "FLAVOUR=only-the-maker-knows"})
    log = (sample.folder / "dist/.reports/logs/sdist.log").read_text()
    assert "FLAVOUR=" in log
    assert "only-the-maker" not in log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "cp312-win_amd64"], "only cibuildwheel builds"),
        (["--only", "cp312-x86_64-releas"], "did you mean 'cp312-x86_64-release'"),
        (["--sdist", "LICENSE"], "is not a part of a release"),
        (["--gather", "nowhere"], "nowhere does not exist"),
        (["--gather", "ci", "--only", "*"], "cannot be given together"),
    ],
)
def test_a_mistaken_flag(sample, run, flags, message):
    _prepare(sample, _MATRIX + _WINDOWS)
    assert message in run(*flags, status=2)
