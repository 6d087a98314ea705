"""Reading one ELF file.

pyelftools reads its structure. The long tables are unpacked here, which is fifty times as fast.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import PurePosixPath
from typing import IO, Any

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from truewheel.audit.formats.code import Function

# e_machine, the word size and whether it is little-endian, by the name that tags use.
_MACHINES = {
    ("EM_X86_64", 64, True): "x86_64",
    ("EM_386", 32, True): "i686",
    ("EM_AARCH64", 64, True): "aarch64",
    ("EM_ARM", 32, True): "armv7l",
    ("EM_PPC64", 64, True): "ppc64le",
    ("EM_PPC64", 64, False): "ppc64",
    ("EM_S390", 64, False): "s390x",
    ("EM_RISCV", 64, True): "riscv64",
    ("EM_LOONGARCH", 64, True): "loongarch64",
}
_FUNCTION = 2
_HOOKS = ("PyInit", "PyModExport")
# How every linker encodes .eh_frame_hdr: its version, and 32-bit values relative to itself.
_USUAL_FRAME_HEADER = b"\x01\x1b\x03\x3b"


class Binary:
    assumed = frozenset[str]()

    def __init__(self, member: str, file: IO[bytes], names: Mapping[int, str]) -> None:
        """`names` are those of its functions by address, if they were saved before it was stripped."""
        self.member = member
        self._elf: Any = ELFFile(file)
        self._saved_names = names
        self._sections: dict[str, Any] = {section.name: section for section in self._elf.iter_sections()}
        self._segments: dict[str, Any] = {segment["p_type"]: segment for segment in self._elf.iter_segments()}
        kind = (self._elf["e_machine"], self._elf.elfclass, self._elf.little_endian)
        self.machine: str = _MACHINES.get(kind, str(kind[0]))
        self.is_linked = self._elf["e_type"] in ("ET_DYN", "ET_EXEC")

    def section(self, name: str) -> bytes:
        return bytes(self._sections[name].data()) if name in self._sections else b""

    @property
    def comments(self) -> bytes:
        return self.section(".comment")

    def dynamic(self, name: str) -> list[str]:
        """The texts of the dynamic entries `needed`, `soname`, `rpath` or `runpath`."""
        return [getattr(tag, name) for tag in self._tags if tag.entry.d_tag == f"DT_{name.upper()}"]

    @cached_property
    def _tags(self) -> list[Any]:
        return list(self._segments["PT_DYNAMIC"].iter_tags()) if "PT_DYNAMIC" in self._segments else []

    @cached_property
    def is_module(self) -> bool:
        name = PurePosixPath(self.member).name
        is_tagged = re.fullmatch(r"\w+\.(cpython-[\w-]+|abi3[\w-]*)\.so", name)
        return bool(is_tagged) or any(f"{it}_{name.removesuffix('.so')}\0".encode() in self._texts for it in _HOOKS)

    @cached_property
    def hooks(self) -> set[str]:
        """The kinds of entry point that it has. A library for ctypes has none, even if it is named like a module."""
        return {it for it in _HOOKS if re.search(rf"\0{it}U?_".encode(), self._texts)}

    @cached_property
    def _texts(self) -> bytes:
        return self.section(".dynstr")

    @property
    def has_executable_stack(self) -> bool:
        if "PT_GNU_STACK" not in self._segments:
            # The default of the older architectures.
            return self.machine in ("x86_64", "i686") and "PT_DYNAMIC" in self._segments
        return bool(self._segments["PT_GNU_STACK"]["p_flags"] & P_FLAGS.PF_X)

    @cached_property
    def needed_versions(self) -> dict[int, tuple[str, str]]:
        """Libraries and versions, by the number that symbols refer to them with."""
        if ".gnu.version_r" not in self._sections:
            return {}
        needs = self._sections[".gnu.version_r"].iter_versions()
        return {version["vna_other"]: (library.name, version.name) for library, entries in needs for version in entries}

    def symbols_of_version(self, number: int) -> list[str]:
        order = "<" if self._elf.little_endian else ">"
        numbers = enumerate(struct.iter_unpack(f"{order}H", self.section(".gnu.version")))
        symbols = self._sections[".dynsym"]
        return sorted(symbols.get_symbol(index).name for index, (value,) in numbers if value & 0x7FFF == number)

    def imports(self) -> set[str]:
        symbols = self._sections[".dynsym"].iter_symbols() if ".dynsym" in self._sections else ()
        return {it.name for it in symbols if it["st_shndx"] == "SHN_UNDEF" and it["st_info"]["bind"] != "STB_WEAK"}

    # What follows is for little-endian 64-bit files.

    @cached_property
    def names(self) -> dict[int, str]:
        found = {}
        for table, strings in ((".dynsym", ".dynstr"), (".symtab", ".strtab")):
            text = self.section(strings)
            for start, info, _, section, address, _ in struct.iter_unpack("<IBBHQQ", self.section(table)):
                if info & 0xF == _FUNCTION and section:
                    found[address] = text[start : text.index(b"\0", start)].decode(errors="replace")
        return found | dict(self._saved_names)

    def name_of(self, function: Function) -> str:
        return self.names.get(function.address, f"the function at {function.address:#x}")

    @cached_property
    def run_on_import(self) -> set[int]:
        """The addresses of its constructors and of its module's entry point."""
        addresses = {at for at, name in self.names.items() if name.startswith(("PyInit_", "PyModExport_"))}
        addresses |= {tag.entry.d_ptr for tag in self._tags if tag.entry.d_tag == "DT_INIT"}
        if ".init_array" in self._sections:
            start = self._sections[".init_array"]["sh_addr"]
            entries = enumerate(struct.iter_unpack("<Q", self.section(".init_array")))
            slots = {start + 8 * number: value for number, (value,) in entries}
            for slot, info, addend in struct.iter_unpack("<QQq", self.section(".rela.dyn")):
                if slot in slots:
                    slots[slot] = self._sections[".dynsym"].get_symbol(info >> 32)["st_value"] + addend
            addresses |= set(slots.values())
        return addresses

    def functions(self) -> Iterator[Function]:
        """All its code, cut wherever a function is known to begin. Stripping leaves the unwinder's list of those."""
        starts = {*self.names, *self.run_on_import}
        if (table := self.section(".eh_frame_hdr")).startswith(_USUAL_FRAME_HEADER):
            base, count = self._sections[".eh_frame_hdr"]["sh_addr"], int.from_bytes(table[8:12], "little")
            starts |= {base + start for start, _ in struct.iter_unpack("<ii", table[12 : 12 + 8 * count])}
        for section in self._sections.values():
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_type"] == "SHT_PROGBITS":
                code, base = section.data(), section["sh_addr"]
                cuts = sorted({0, len(code), *(start - base for start in starts if 0 < start - base < len(code))})
                for start, end in pairwise(cuts):
                    yield Function(base + start, code[start:end])
