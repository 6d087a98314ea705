"""What the pipeline makes of the wheel that a build leaves."""

import json
import zipfile

import pytest

from support import elf
from support.command import PYTHON
from truewheel.guest import messages, paths, protocol

_MODULE = "sample/_native.so"


def _with_module(sample, **options):
    sample.fake.on_build = lambda guest: guest.files.update({_MODULE: elf.library(**options)})


def _findings(built):
    return [(it["check"], it["severity"]) for it in built.job["findings"]]


def test_a_pure_python_project_is_told_so(sample):
    sample.fake.on_build = lambda guest: guest.files.clear()
    assert "is pure Python" in sample.build().refusal()
    sample.setup(before="import os; os.getenv('SAMPLE_USE_MYPYC')")
    assert 'set environment = { SAMPLE_USE_MYPYC = "1" }' in sample.build().refusal()


@pytest.mark.parametrize(("probe", "words"), [(False, "fell back to a pure-Python wheel"), (True, "is pure Python")])
def test_a_fallback_to_pure_python_is_told_from_a_failed_probe(sample, probe, words):
    def build(guest):
        guest.compile("part.c", "part.c:1:2: error: mistake", probe=probe)
        guest.files.clear()

    sample.fake.on_build = build
    refusal = sample.build().refusal()
    assert words in refusal
    assert ("part.c:1:" in refusal) != probe


@pytest.mark.parametrize(
    "lose",
    [
        lambda guest: guest.compile("extra.c", "extra.c:3:1: error: mistake", modules=["_extra"]),
        lambda guest: guest.say('warning: building extension "sample._extra" failed'),
    ],
)
def test_an_optional_module_that_is_lost_fails_unless_it_is_named(sample, lose):
    sample.fake.on_build = lose
    assert "_extra failed to build" in sample.build().refusal()
    sample.settings(optional_modules=["sample._extra"])
    assert sample.build().wheel


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("platform", "linux_x86_64", "the wheel's tag is linux_x86_64, and the config asks for manylinux_2_17_x86_64"),
        ("platform", "manylinux_2_28_x86_64", "the wheel's tag is manylinux_2_28_x86_64"),
        ("tag", "cp39-cp39", f"does not install on Python {PYTHON}"),
    ],
)
def test_no_waiver_covers_a_tag_that_was_not_asked_for(sample, name, value, words):
    sample.settings(waive=["machine", "symbol-version"])
    sample.fake.on_build = lambda guest: setattr(guest, name, value)
    assert words in sample.build().refusal()


def test_a_wheel_with_an_older_tag_than_was_asked_for_is_loaded_on_that_system(sample):
    sample.fake.on_build = lambda guest: setattr(guest, "platform", "manylinux_2_17_x86_64")
    assert sample.build("--config", "manylinux_2_28").job["checks"][0]["loaded"]["glibc"] == "2.17"


def test_a_failed_repair_is_explained_by_what_it_could_not_mend(sample):
    def build(guest):
        guest.files[_MODULE], guest.folder = elf.library("aarch64", marks=[("-march=native", "a.c")]), paths.RAW_WHEEL
        guest.files["sample/_native.abi3.so"] = guest.files.pop(_MODULE)

    sample.fake.on_build = build
    refusal = sample.build().refusal()
    assert "failed in step 'repair'" in refusal
    assert "it is for aarch64, but the wheel's tag says x86_64" in refusal


def test_a_finding_withholds_the_wheel_and_its_tests_unless_it_is_waived_or_asked_for(sample):
    _with_module(sample, marks=[("-march=native", "native.c")])
    sample.settings(test_command="true")
    assert 'waive = ["host-cpu"]' in sample.build().refusal()
    assert not sample.fake.calls("Load") + sample.fake.calls("Test")
    sample.settings(waive=["host-cpu:other.c"])
    assert "native.c was compiled with -march=native" in sample.build().refusal()
    sample.settings(waive=["host-cpu:native.c"])
    assert _findings(sample.build()) == [("host-cpu", "waived")]
    sample.settings(waive=[], cflags=["-march=native"])
    assert _findings(sample.build()) == []


@pytest.mark.parametrize(
    ("sources", "config", "expected"),
    [
        (["slow.c"], "release", [("unoptimized", "error")]),
        (["slow.c", "fast.c"], "release", [("unoptimized", "warning")]),
        (["slow.c"], "debug", []),
    ],
)
def test_only_a_release_that_is_wholly_unoptimised_fails(sample, sources, config, expected):
    def build(guest):
        guest.files[_MODULE] = elf.library(marks=[("-O0", "slow.c")])
        for source in sources:
            guest.compile(source)

    sample.fake.on_build = build
    assert _findings(sample.build("--config", config)) == expected


@pytest.mark.parametrize(
    ("config", "machine", "code", "expected"),
    [
        ("release", "x86_64", "c4e27d40c0", [("cpu-level", "warning")]),  # vpmulld ymm0, ymm0, ymm0
        ("avx2", "x86_64", "c4e27d40c0", []),
        ("cross-compile", "aarch64", "205cc29a", [("cpu-level", "warning")]),  # crc32cx w0, w1, x2
    ],
)
def test_the_machine_code_of_each_target_is_read(sample, config, machine, code, expected):
    _with_module(sample, machine=machine, code=bytes.fromhex(code))
    assert _findings(sample.build("--config", config)) == expected


def test_what_only_the_sandbox_can_see_is_judged_and_waived_like_the_rest(sample):
    seen = [{"check": "data-path", "file": _MODULE, "subject": "/usr/local/x", "message": "it reads", "hint": ""}]
    file = f"{paths.OBSERVATIONS}/{protocol.OBSERVATIONS_FILE}"
    sample.fake.on_build = lambda guest: guest.path(file).write_text(json.dumps(seen))
    sample.fake.on_load = lambda _guest: messages.LoadReply([_MODULE], change_float_mode=[_MODULE])
    assert "[data-path]" in sample.build().refusal()
    sample.settings(waive=["data-path:/usr/local/*"])
    assert "importing it changes the floating-point mode" in sample.build().refusal()
    sample.settings(waive=["data-path", "float-mode"])
    assert _findings(sample.build()) == [("data-path", "waived"), ("float-mode", "waived")]


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("notes.txt", "not a valid wheel"),
        ("cut-1.0-py3-none-any.whl", "not a valid wheel"),
        ("missing-1.0-py3-none-any.whl", "does not exist"),
        ("other-1.0-cp312-cp312-macosx_11_0_arm64.whl", "not a wheel for Linux or Windows"),
    ],
)
def test_what_is_no_wheel_that_it_can_read_is_refused(sample, tmp_path, name, problem):
    for written in ("notes.txt", "cut-1.0-py3-none-any.whl"):
        (tmp_path / written).write_bytes(b"PK\x03\x04")
    zipfile.ZipFile(tmp_path / "other-1.0-cp312-cp312-macosx_11_0_arm64.whl", "w").close()
    assert problem in sample.truewheel("audit", name).refusal(2)
