"""What a release holds, read by other people's programs."""

import json
import shutil
import subprocess
import tomllib
import zipfile

from google.protobuf import json_format
from in_toto_attestation.predicates.provenance.v1 import provenance_pb2
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement

from support import machine
from support.command import truewheel
from truewheel.files import sha256_of


def _files(dist):
    return sorted(str(path.relative_to(dist)) for path in dist.rglob("*") if path.is_file())


def test_sha256sum_checks_every_other_file(dist):
    checked = subprocess.check_output(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=dist, text=True)
    assert sorted(["SHA256SUMS", *(line.removesuffix(": OK") for line in checked.splitlines())]) == _files(dist)


def test_the_wheels_are_those_that_were_tested_and_the_reports_name_no_path_or_password_of_the_machine(dist):
    jobs = json.loads((dist / ".reports/run.json").read_bytes())["jobs"]
    assert [job["wheel"]["path"].partition("-cp")[0] for job in jobs] == ["sample-2.0", "avx2/sample-2.0+avx2"]
    for job in jobs:
        assert sha256_of(dist / job["wheel"]["path"]) == job["wheel"]["sha256"]
        assert job["checks"][0]["tests"]
        assert "assert sample.answer() == 7" in (dist / job["log"]).read_text()
    for name in _files(dist):
        assert b"one-release" not in (dist / name).read_bytes()
        assert b"a password of the host" not in (dist / name).read_bytes()
        assert b"/scratch/" not in (dist / name).read_bytes()


def test_build_makes_the_same_wheel_of_the_sdist(dist, project):
    built = project.build(source=dist / "sample-2.0.tar.gz").wheel
    assert built.read_bytes() == (dist / built.name).read_bytes()


def test_gdb_finds_the_symbols_by_build_id(dist, tmp_path):
    if not shutil.which("gdb"):
        machine.lacks("gdb is not installed")
    zipfile.ZipFile(next(dist.glob("*.whl"))).extractall(tmp_path / "installed")
    (module,) = (tmp_path / "installed").rglob("*.so")

    def ask(*settings):
        argv = [
            "gdb",
            "-nx",
            "-batch",
            "-iex",
            "set debuginfod enabled off",
            *settings,
            "-ex",
            "info line answer",
            module,
        ]
        return subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    assert "not defined" in ask() or "No symbol table" in ask()
    assert 'Line 3 of "native.c"' in ask("-iex", f"set debug-file-directory {dist / 'symbols'}")


def test_the_provenance_is_valid_and_names_the_source_the_settings_and_every_pin(dist):
    document = json.loads((dist / "provenance.intoto.json").read_bytes())
    Statement.copy_from_pb(json_format.ParseDict(document, statement_pb2.Statement())).validate()
    definition = json_format.ParseDict(document["predicate"], provenance_pb2.Provenance()).build_definition
    subjects = {it["name"]: it["digest"]["sha256"] for it in document["subject"]}
    assert subjects == {it: sha256_of(dist / it) for it in _files(dist) if it.endswith((".whl", ".tar.gz", ".debug"))}

    parameters = document["predicate"]["buildDefinition"]["externalParameters"]
    assert parameters["source"]["name"] == "v2.0"
    assert len(parameters["source"]["digest"]["gitCommit"]) == 40
    assert [job["settings"]["cpu"] for job in parameters["jobs"].values()] == ["baseline", "avx2"]
    lock = tomllib.loads((dist / "truewheel.lock").read_text())
    pins = [
        pin
        for it in (*lock["toolchains"], *lock["resolutions"])
        for key in ("packages", "wheels", "files")
        for pin in it.get(key, [])
    ]
    assert any(pin["file"].startswith("setuptools-") for pin in pins)
    listed = {(it.name, it.digest.get("sha256")) for it in definition.resolved_dependencies}
    assert listed >= {(pin["file"], pin["sha256"]) for pin in pins}


def test_its_profile_opens(dist):
    assert "Critical path" in truewheel("profile", dist).output
