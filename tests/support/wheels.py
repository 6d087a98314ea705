"""Wheels as other machines would build them, with the smallest binaries that say which machine they are for."""

import base64
import hashlib
import struct
import zipfile

from support import elf

_MACH_O = {"x86_64": 0x1000007, "arm64": 0x100000C}


def mach_o(*machines):
    if len(machines) == 1:
        return struct.pack("<II", 0xFEEDFACF, _MACH_O[machines[0]])
    slices = (struct.pack(">5I", _MACH_O[machine], 0, 0, 0, 0) for machine in machines)
    return struct.pack(">II", 0xCAFEBABE, len(machines)) + b"".join(slices)


def pe(machine=0x8664, imports="kernel32.dll"):
    """Its one section is at 0x1000 in memory, and holds the table of imports."""
    table = struct.pack("<5I20x2Q", 0x1028, 0, 0, 0x1038, 0x1028, 1 << 63 | 1, 0) + imports.encode()
    optional = struct.pack("<H22xQII16xII44xI8xII112x", 0x20B, 1 << 32, 0x1000, 512, 0x2000, 512, 16, 0x1000, 40)
    section = struct.pack("<8s4I12xI", b".idata", 512, 0x1000, 512, 512, 0x40000040)
    headers = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE", machine, 1, len(optional), 0x2022) + optional + section
    return headers.ljust(512, b"\0") + table.ljust(512, b"\0")


def _module(tag):
    if "win" in tag:
        return {"sample/_native.pyd": pe(0x14C if tag.endswith("win32") else 0x8664)}
    machines = [it for it in ("x86_64", "arm64", "aarch64") if it in tag] or ["x86_64", "arm64"]
    return {"sample/_native.so": mach_o(*machines) if "macosx" in tag else elf.library(machines[0])}


def write_wheel(folder, tag, *, files=None, version="2.0", fields="", info=None, record=lambda text: text):
    """Of the project `sample`. `info` replaces files of .dist-info, and `record` alters the text of RECORD."""
    metadata = f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\n{fields}"
    own = {"METADATA": metadata, "WHEEL": f"Wheel-Version: 1.0\nTag: {tag}\n", "LICENSE": "Do as you please."}
    top = f"sample-{version}.dist-info"
    members = {f"{top}/{name}": text.encode() for name, text in (own | (info or {})).items() if text}
    members |= _module(tag) if files is None else files
    hashes = {name: base64.urlsafe_b64encode(hashlib.sha256(it).digest()).decode()[:-1] for name, it in members.items()}
    rows = "".join(f"{name},sha256={hashes[name]},{len(it)}\n" for name, it in members.items())
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"sample-{version}-{tag}.whl", "w") as wheel:
        for name, content in {**members, f"{top}/RECORD": record(f"{rows}{top}/RECORD,,\n")}.items():
            wheel.writestr(name, content)
    return path
