"""The audit of wheels for Windows."""

import pytest

from support.wheels import pe, write_wheel
from truewheel.audit.wheel import audit_wheel
from truewheel.settings.model import Settings

_TAG = "cp313-cp313-win_amd64"


def _findings(tmp_path, files, tag=_TAG):
    return [(it.check, it.severity) for it in audit_wheel(write_wheel(tmp_path, tag, files=files), Settings()).findings]


@pytest.mark.parametrize(
    ("library", "found"),
    [
        *(
            (name, [])
            for name in ("KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll", "VCRUNTIME140_1.dll", "python313.dll")
        ),
        ("python312.dll", [("library", "error")]),
        ("libstdc++-6.dll", [("library", "error")]),
        ("own.dll", []),
        ("MSVCP140.dll", [("c-runtime", "warning")]),
        *((name, [("c-runtime", "error")]) for name in ("msvcrt.dll", "msvcr90.dll", "ucrtbased.dll", "msvcp140d.dll")),
    ],
)
def test_each_import_is_judged(tmp_path, library, found):
    files = {"sample/_native.pyd": pe(imports=library), "sample.libs/Own.dll": pe(imports="msvcrt.dll")}
    assert _findings(tmp_path, files) == found


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("_native.pyd", pe(0x14C), [("machine", "error")]),
        ("launcher.exe", pe(0x14C), [("machine", "warning")]),
        ("_native.cp312-win_amd64.pyd", pe(), [("machine", "error")]),
        ("_native.cp313-win_arm64.pyd", pe(), [("machine", "error")]),
        ("_native.pyd", pe()[:70], [("machine", "error")]),
        ("names.txt", b"MZ is Mozambique", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_machine_must_be_the_tags(tmp_path, name, content, found):
    assert _findings(tmp_path, {f"sample/{name}": content}) == found


@pytest.mark.parametrize(("library", "found"), [("python3.dll", []), ("python313.dll", [("abi3", "error")])])
def test_a_stable_abi_has_its_own_library(tmp_path, monkeypatch, library, found):
    monkeypatch.setattr("truewheel.audit.formats.stable_abi.check_symbols", lambda *_: ())
    assert _findings(tmp_path, {"sample/_native.pyd": pe(imports=library)}, "cp310-abi3-win_amd64") == found
