"""Checking the wheels that other machines built."""

import io
import json
import re
import tarfile
import tomllib
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.version import Version

from support import elf
from support.wheels import mach_o, pe, write_wheel
from truewheel.ci.cells import Cell
from truewheel.platforms.builds import parse_identifier
from truewheel.release.gathering.coverage import Coverage
from truewheel.release.gathering.intake import check_all_requirements
from truewheel.release.gathering.wheels import check_wheel, damage
from truewheel.release.publish import plan_shipments

_WINDOWS, _MAC, _ARM = "cp312-cp312-win_amd64", "cp312-cp312-macosx_11_0_arm64", "manylinux_2_28_aarch64"
_POINTER = f"version https://lfs.test/spec/v1\noid sha256:{'0' * 64}\nsize 123456789\n"


def _faults(tag, **options):
    wheel = write_wheel(Path("wheels"), tag, **options)
    found = [fault] if (fault := damage(wheel)) else check_wheel(wheel, "sample", Version("2.0"))
    return "\n".join(f"{it.severity} {it.check}: {it.message}" for it in found)


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        (_WINDOWS, {"a.cp312-win_amd64.pyd": pe(imports="python312.dll"), "launchers/t32.exe": pe(0x14C)}),
        ("cp39-abi3-win_arm64", {"a.pyd": pe(0xAA64, "python3.dll")}),
        ("cp312-cp312-macosx_10_13_universal2", {"a.cpython-312-darwin.so": mach_o("x86_64", "arm64")}),
        ("cp313-cp313-ios_13_0_arm64_iphoneos", {"a.cpython-313-iphoneos.so": mach_o("arm64")}),
        ("cp313-cp313-android_21_arm64_v8a", {"a.cpython-313-aarch64-linux-android.so": elf.library("aarch64")}),
        ("cp313-cp313-pyodide_2025_0_wasm32", {"a.cpython-313-wasm32-emscripten.so": b"\0asm"}),
        ("cp310-cp310-musllinux_1_2_x86_64", {"a.cpython-310-x86_64-linux-gnu.so": elf.library()}),
        ("pp311-pypy311_pp73-win_amd64", {"a.pypy311-pp73-win_amd64.pyd": pe()}),
        ("graalpy312-graalpy250_312_native-win_amd64", {"a.graalpy250-312-native-x86_64-win32.pyd": pe()}),
        ("py3-none-win_amd64", {"a.cp312-win_amd64.pyd": pe(), "a.cp313-win_amd64.pyd": pe()}),
        ("py3-none-macosx_11_0_arm64", {"bin/tool": mach_o("x86_64", "arm64")}),
    ],
)
def test_a_sound_wheel_of_each_kind(tag, files):
    assert _faults(tag, files=files) == ""


@pytest.mark.parametrize(
    ("tag", "files", "fault"),
    [
        (_WINDOWS, {"a.py": b""}, "it holds no compiled code"),
        (_WINDOWS, {"a.pyd": pe(0x14C)}, "a.pyd is PE for x86, and the wheel's name promises PE for AMD64"),
        (_WINDOWS, {"a.pyd": pe()[:70]}, "a.pyd is no binary"),
        (_WINDOWS, {"a.cp311-win_amd64.pyd": pe()}, "has a suffix that is not imported"),
        (_WINDOWS, {"a.pyd": pe(imports="python311.dll")}, "needs python311.dll"),
        ("cp39-abi3-win_amd64", {"a.pyd": pe(imports="python39.dll")}, "needs python39.dll"),
        ("cp39-abi3-macosx_11_0_arm64", {"a.cpython-39-darwin.so": mach_o("arm64")}, "has a suffix"),
        ("cp314-cp314t-win_amd64", {"a.cp314-win_amd64.pyd": pe()}, "has a suffix"),
        ("cp312-cp312-macosx_11_0_universal2", {"a.abi3.so": mach_o("arm64")}, "Mach-O for x86_64 and arm64"),
        ("cp313-cp313-ios_13_0_arm64_iphoneos", {"a.cpython-313-iphonesimulator.so": mach_o("arm64")}, "has a suffix"),
        (f"cp312-cp312-{_ARM}", {"a.cpython-312-x86_64-linux-gnu.so": elf.library("aarch64")}, "has a suffix"),
        (f"pp311-pypy311_pp73-{_ARM}", {"a.abi3.so": elf.library("aarch64")}, "has a suffix"),
        ("cp312-cp312-musllinux_1_2_x86_64", {"a.cpython-312-x86_64-linux-gnu.so": elf.library()}, "has a suffix"),
        (f"py3-none-{_ARM}", {"bin/tool": elf.library()}, "none of its binaries is ELF for aarch64"),
    ],
)
def test_a_wheel_that_is_not_what_its_name_says(tag, files, fault):
    assert re.search(f"error wheel-tags: .*{fault}", _faults(tag, files=files))


def test_its_own_files_must_agree_with_its_name():
    assert "has other tags than its name: cp312-cp312-win32" in _faults(
        _WINDOWS, info={"WHEEL": "Tag: cp312-cp312-win32"}
    )
    assert "gather: its METADATA says other 2.0" in _faults(_WINDOWS, info={"METADATA": "Name: other\nVersion: 2.0"})
    assert "gather: its name says sample 2.1, and the release is sample 2.0" in _faults(_WINDOWS, version="2.1")
    assert "gather: it lacks sample-2.0.dist-info/WHEEL" in _faults(_WINDOWS, info={"WHEEL": ""})
    assert _faults(_WINDOWS, info={"METADATA": "Name: Sample\r\nVersion: 2.0.0\r\n"}) == ""


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        (lambda text: text.replace("/", "\\").replace("\n", "\r\r\n") + "sample/,,\r\n", ""),
        (lambda text: text.replace(",1024", ",1025"), "does not have the hash and the size"),
        (lambda text: text.replace("pyd,sha256=", "pyd,sha256=A"), "does not have the hash and the size"),
        (lambda text: text.replace("pyd,sha256=", "pyd,md5="), "no secure hash"),
        (lambda text: text.partition("\n")[2], "does not name sample-2.0.dist-info/METADATA"),
        (lambda text: f"{text}gone.py,,\n", "names gone.py, which it lacks"),
    ],
)
def test_its_record(record, fault):
    found = _faults(_WINDOWS, record=record)
    assert (fault in found, bool(found)) == (True, bool(fault))


def _requirements(stated, *wheels, script="", pyproject="", hermetic=()):
    with tarfile.open(sdist := Path("sample-2.0.tar.gz"), "w:gz") as tar:
        for name, text in {"PKG-INFO": stated, "setup.py": script, "pyproject.toml": pyproject}.items():
            (member := tarfile.TarInfo(f"sample-2.0/{name}")).size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    ours, theirs = (
        [write_wheel(Path(), f"cp3{start + number}-none-win32", fields=text) for number, text in enumerate(texts)]
        for start, texts in ((10, wheels), (20, hermetic))
    )
    return [f"{it.severity} {it.file[11:16]} {it.subject}" for it in check_all_requirements(ours, sdist, theirs)]


def test_requirements_are_compared_by_meaning():
    stated = """Metadata-Version: 2.4
Requires-Python: >=3.9,<4
Provides-Extra: Fast_Path
Requires-Dist: My_Lib[B,a] (>=1.0,<2) ; python_version < '3.11' and extra == 'Fast_Path'
"""
    same = """Requires-Python: <4, >=3.9\r
Provides-Extra: fast-path\r
Requires-Dist: my-lib[a,b]<2,>=1; extra == "fast-path" and (python_full_version < "3.11")\r
"""
    others = [same.replace(*it) for it in ((">=1;", ">=1.1;"), ("3.11", "3.12"), ("3.9", "3.8"))]
    others += [f"{same}Requires-Dist: more\n", f"{same}Provides-Extra: docs\n"]
    subjects = ["my-lib", "my-lib", "requires-python", "more", "docs"]
    assert _requirements(stated, same, *others) == [f"error cp3{11 + at} {it}" for at, it in enumerate(subjects)]


def test_only_what_a_script_computes_may_differ():
    script = """needs = ["attrs", f"numpy>={built_with}"]
if __name__ == "__main__":
    setup(install_requires=needs + ["six"] + (["colorama"] if os.name == "nt" else []))
"""
    stated = "Metadata-Version: 2.4\nDynamic: requires-dist\nRequires-Dist: numpy>=1\nRequires-Dist: six\n"
    wheel = "Requires-Dist: numpy>=2\nRequires-Dist: colorama\n"
    found = _requirements(stated, wheel, script=script)
    assert found == ["warning cp310 colorama", "warning cp310 numpy", "error cp310 six"]
    assert "error cp310 colorama" in _requirements(stated, wheel, script=script, pyproject="project.name = 'sample'")


@pytest.mark.parametrize("stated", ["Metadata-Version: 2.1\n", "Metadata-Version: 2.4\nDynamic: Requires-Dist\n"])
def test_an_sdist_that_states_none_leaves_it_to_a_hermetic_wheel_or_to_most_others(stated):
    six = "Requires-Dist: six\n"
    assert _requirements(stated, "", six, six) == ["error cp310 six"]
    assert _requirements(stated, "", "", six, hermetic=[six]) == ["error cp310 six", "error cp311 six"]


@pytest.mark.parametrize(
    ("tag", "requires", "covered", "others"),
    [
        ("cp311-abi3-win32", "", "cp311-win32 cp315-win32", "cp310-win32 cp314t-win32 pp311-win32 cp312-win_amd64"),
        ("cp315-abi3.abi3t-win32", "", "cp315-win32 cp315t-win32", "cp314t-win32"),
        ("py3-none-win32", ">=3.11", "cp314t-win32 pp311-win32 gp312_250-win32", "cp310-win32"),
        ("pp311-pypy311_pp80-win32", "", "pp311-win32", "pp310-win32 cp311-win32"),
        ("graalpy312-graalpy250_312_native-win32", "", "gp312_250-win32", "gp312_242-win32"),
        ("cp312-abi3-pyemscripten_2025_0_wasm32", "", "cp313-pyodide_wasm32", "cp314-pyodide_wasm32"),
        ("cp312-cp312-manylinux2014_i686", "", "cp312-manylinux_i686", "cp312-musllinux_i686"),
        ("cp312-cp312-macosx_11_0_arm64.macosx_11_0_universal2", "", "cp312-macosx_universal2", "cp312-macosx_arm64"),
    ],
)
def test_which_cells_a_wheel_covers(tag, requires, covered, others):
    cells = [Cell(name, (), (parse_identifier(name),)) for name in f"{covered} {others}".split()]
    coverage = Coverage({(wheel := Path(f"sample-2.0-{tag}.whl")): requires}, cells, [])
    assert coverage.describe(wheel).cells == covered.split()
    assert [it.subject for it in coverage.missing(is_gathering=True)] == others.split()


@pytest.mark.parametrize(
    ("build", "options", "tags", "fault"),
    [
        ("cp312-manylinux_i686", "", "manylinux_2_34_i686", "glibc 2.34, and its cell asks for glibc 2.28"),
        ("cp312-manylinux_i686", "", "manylinux_2_34_i686 manylinux1_i686.manylinux_2_34_i686", ""),
        ("cp312-manylinux_i686", 'manylinux-i686-image = "manylinux2014"', "manylinux_2_28_i686", "for glibc 2.17"),
        ("cp312-manylinux_i686", 'manylinux-i686-image = "ours:1"', "manylinux_2_39_i686", ""),
        ("cp312-manylinux_i686", 'repair-wheel-command = "a --plat manylinux_2_34_i686"', "manylinux_2_34_i686", ""),
        ("cp312-manylinux_riscv64", "", "manylinux_2_39_riscv64", ""),
        ("cp312-musllinux_i686", 'musllinux-i686-image = "a/musllinux_1_1_i686"', "musllinux_1_2_i686", "for musl 1.1"),
        ("cp312-macosx_arm64", "", "macosx_14_0_arm64", "macOS 14.0, and its cell asks for macOS 11.0"),
        ("cp312-macosx_arm64", 'macos.environment.MACOSX_DEPLOYMENT_TARGET = "14"', "macosx_14_0_arm64", ""),
        ("cp312-macosx_arm64", 'environment = "MACOSX_DEPLOYMENT_TARGET=$(sw_vers)"', "macosx_15_0_arm64", ""),
        ("cp312-macosx_x86_64", 'environment.MACOSX_DEPLOYMENT_TARGET = "10.9"', "macosx_10_13_x86_64", ""),
        ("cp312-macosx_universal2", "", "macosx_10_15_universal2", "for macOS 10.13"),
        ("cp313-android_x86_64", 'environment.ANDROID_API_LEVEL = "24"', "android_27_x86_64", "for Android API 24"),
    ],
)
def test_a_wheel_for_a_newer_system_than_its_cell_asks_for(sample, build, options, tags, fault):
    asked = parse_identifier(build)
    sample.pyproject["tool"] = {"cibuildwheel": tomllib.loads(options)}
    sample.save()
    entry = f'{{ platform = "{asked.platform}", archs = "{asked.arch}", python = "{asked.interpreter}" }}'
    sample.write("ci/all.toml", f"include = [{entry}]")
    sample.make_releasable()
    for tag in tags.split():
        write_wheel(top := Path("downloads").resolve(), f"cp312-abi3-{tag}", files={})
    done = sample.release("--matrix", "all", "--gather", top, "--dry-run")
    assert (done.status, fault in done.output) == (int(bool(fault)), True), done.output


def test_all_faults_are_told_at_once_before_any_wheel_is_built(sample):
    entry = '{ platform = "windows", archs = ["AMD64", "x86", "ARM64"] }'
    sample.write("ci/all.toml", f'python = "3.12"\ninclude = [{entry}]')
    sample.write("release/policy.toml", 'waive = ["cells:cp312-win32"]\nrequire-tests = true')
    sample.pyproject["project"]["dependencies"] = ["six"]
    sample.save()
    sample.make_releasable()
    top = Path("downloads").resolve()
    for folder in ("one", "two"):
        write_wheel(top / folder, _WINDOWS, fields="Requires-Dist: more\n", info={"LICENSE": ""})
    write_wheel(top, _MAC, version="1.9", files={"a.so": mach_o("arm64"), "a.bin": _POINTER.encode()})
    for tag in ("cp312-cp312-manylinux_2_28_x86_64", "cp312-cp312-linux_x86_64", "py3-none-any"):
        write_wheel(top, tag)
    (top / "sample-2.0-cp313-cp313-win32.whl").write_text("not found")
    (top / "sample (1).whl").touch()
    output = (made := sample.release("--matrix", "all", "--gather", top)).output
    assert (made.status, sample.out.exists(), sample.fake.calls("BuildWheel")) == (1, False, [])
    for fault in (
        *("gather .* 2 wheels have this name", "gather .* its name says sample 1.9", r"gather +sample \(1\).whl"),
        *("gather .* not a zip file", "cells .* cp312-win_arm64 is missing", "cells .* for no cell of the matrix"),
        *("cells .* hermetic cell cp312-x86_64-release", "cells .* pure Python", "cells .* platform linux_x86_64"),
        *("requirements .* it has more, where", "license .*win_amd64", "large-files .* a.bin", "tests .* has no tests"),
    ):
        assert re.search(f"error +{fault}", output), output
    assert re.search("waived +cells .* cp312-win32 is missing", output)


def test_without_a_matrix_other_platforms_are_taken_and_the_line_that_is_offered_covers_them(sample):
    sample.settings("cibuildwheel", test_command="pytest", test_skip="*-macosx_*")
    sample.make_releasable(tag=None)
    top = Path("downloads").resolve()
    wheels = [write_wheel(top, tag) for tag in (_WINDOWS, "cp312-cp312-win32", "cp313-cp313-win32", _MAC)]
    made = sample.release("--gather", top)
    assert (made.status, len(made.wheels)) == (0, 5), made.output
    line = re.search(r"one that has: (include = .*)", made.output)[1]
    assert len(tomllib.loads(line)["include"]) == 3
    sample.write("ci/all.toml", line)
    sample.commit()
    assert "there is no matrix" not in sample.release("--matrix", "all", "--gather", top).output
    gathered = json.loads((sample.out / "manifest.json").read_bytes())["gathered"]
    assert {it["wheel"]: it["has-tests"] for it in gathered} == {it.name: "win" in it.name for it in wheels}
    assert all(zipfile.is_zipfile(sample.out / it.name) for it in wheels)


def test_no_waiver_lets_a_gathered_wheel_take_the_name_of_a_hermetic_one(sample):
    sample.make_releasable()
    tag = sample.release().wheel.stem.removeprefix("sample-2.0-")
    (policy := Path("lax.toml").resolve()).write_text('waive = ["cells"]')
    top = write_wheel(Path("downloads").resolve(), tag).parent
    made = sample.release("--gather", top, "--policy", policy)
    assert "fails the gate gather" in made.refusal(1)
    assert "2 wheels have this name" in made.output


def test_a_pointer_of_git_lfs_fails_a_checkout_and_a_given_sdist(sample):
    sample.write("tests/weights.bin", _POINTER)
    sample.write("docs/logo.png", _POINTER.replace("\n", "\r\n"))
    sample.write("README", f"A pointer looks like this:\n{_POINTER}")
    sample.make_releasable()
    found = re.findall(r"(\w+) +large-files +(\S+)", sample.release().output)
    assert (found, sample.fake.guests) == ([("warning", "docs/logo.png"), ("error", "tests/weights.bin")], [])
    sample.write("PKG-INFO", "Metadata-Version: 2.1\nName: sample\nVersion: 2.0\n")
    with tarfile.open(sdist := Path("sample-2.0.tar.gz").resolve(), "w:gz") as tar:
        tar.add(sample.folder, "sample-2.0", filter=lambda it: None if ".git" in it.name else it)
    made = sample.release(source=sdist)
    assert (made.status, sample.fake.guests) == (1, [])
    assert re.search(r"error +large-files +sample-2.0.tar.gz +docs/logo.png is a pointer", made.output)


@pytest.mark.parametrize("is_pypi", [True, False])
def test_only_pypi_is_spared_the_older_tag_of_pyodide(is_pypi):
    old, new = (f"a-1-cp313-cp313-{it}_2025_0_wasm32.whl" for it in ("pyodide", "pyemscripten"))
    gathered = [SimpleNamespace(wheel=it) for it in (old, new)]
    manifest = SimpleNamespace(project="a", project_version="1", sdist="a-1.tar.gz", builds=[], gathered=gathered)
    [shipment] = plan_shipments(Path(), manifest, SimpleNamespace(is_pypi=is_pypi, compare=lambda *_: {}), [], None)
    assert [it.name for it in shipment.missing] == [*([] if is_pypi else [old]), new, "a-1.tar.gz"]
    assert [it.name for it in shipment.unwelcome] == ([old] if is_pypi else [])
