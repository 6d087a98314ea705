"""Reading one PE file."""

import re
import struct
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pefile

from truewheel.audit.formats.code import Function

# By the names of the modules that read their code.
MACHINES = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}
_DIRECTORIES = ("IMPORT", "DELAY_IMPORT", "EXPORT")


class Binary:
    assumed = frozenset({"CMPXCHG16B", "SSE3"})

    def __init__(self, member: str, image: Any, names: Mapping[int, str]) -> None:
        """`names` are those of its functions by address, if they were saved before it was stripped."""
        self.member = member
        self.machine = MACHINES.get(image.FILE_HEADER.Machine, "another machine")
        self._image = image
        self._saved_names = names
        entries = [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"] for name in _DIRECTORIES]
        image.parse_data_directories(entries, import_dllnames_only=True)

    @property
    def is_module(self) -> bool:
        return self.member.endswith(".pyd")

    def libraries(self, *, delayed: bool = False) -> list[str]:
        entries = getattr(self._image, f"DIRECTORY_ENTRY_{'DELAY_IMPORT' if delayed else 'IMPORT'}", ())
        return list(dict.fromkeys(it.dll.decode(errors="replace").lower() for it in entries))

    def section(self, name: str) -> bytes:
        return b"".join(it.get_data() for it in self._image.sections if it.Name.rstrip(b"\0") == name.encode())

    @cached_property
    def comments(self) -> bytes:
        return b"\0".join(re.findall(rb"truewheel: [^\0]*", self.section(".rdata")))

    @cached_property
    def _exports(self) -> dict[int, str]:
        symbols = getattr(getattr(self._image, "DIRECTORY_ENTRY_EXPORT", None), "symbols", ())
        return {it.address: it.name.decode(errors="replace") for it in symbols if it.name}

    @cached_property
    def run_on_import(self) -> set[int]:
        return {at for at, name in self._exports.items() if name.startswith(("PyInit_", "PyModExport_"))}

    def name_of(self, function: Function) -> str:
        saved = self._saved_names.get(self._image.OPTIONAL_HEADER.ImageBase + function.address)
        return saved or self._exports.get(function.address, f"the function at {function.address:#x}")

    def functions(self) -> Iterator[Function]:
        """Those that the unwinder's table of x86-64 lists."""
        table = self.section(".pdata") if self.machine == "x86_64" else b""
        for section in (it for it in self._image.sections if it.IMAGE_SCN_MEM_EXECUTE):
            code, base = section.get_data(), section.VirtualAddress
            for start, end, _ in struct.iter_unpack("<III", table[: len(table) // 12 * 12]):
                if base <= start < end <= base + len(code):
                    yield Function(start, code[start - base : end - base])
