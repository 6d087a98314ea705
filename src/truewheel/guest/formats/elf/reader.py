"""Reading and patching an ELF file in memory. pyelftools cannot write, and is slow on long tables."""

import mmap
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

MAGIC = b"\x7fELF"
_RELOCATABLE, _SHARED = 1, 3
_PT_INTERP = 3
_SYMTAB, _DYNAMIC, _NOBITS, _DYNSYM = 2, 6, 8, 11
_VERDEF, _VERNEED, _VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_ALLOCATED, _CODE = 2, 4
_PROGBITS = 1
_STT_FILE = 4
_GLOBAL, _WEAK, _UNIQUE = 1, 2, 10
_NOT_DEFAULT = 0x8000
_DT_FLAGS_1, _DF_1_PIE = 0x6FFFFFFB, 0x08000000
_TEXT_TAGS = {"needed": 1, "soname": 14, "rpath": 15, "runpath": 29}
_SYMBOL = struct.Struct("<IBBHQQ")


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Version(NamedTuple):
    name: str
    # The library that it is needed from. Empty for one that the file defines.
    library: str
    # Where in the file its name and the hash of that are.
    name_at: int
    hash_at: int


class Symbol(NamedTuple):
    number: int
    name: str
    is_defined: bool
    is_weak: bool
    version: Version | None


class Elf:
    """Its layout is read for any machine, and its tables for the little-endian 64-bit ones that wheels are for."""

    def __init__(self, data: bytes | bytearray | mmap.mmap) -> None:
        self.data = data
        self._is_wide, self._order = data[4] == 2, "<" if data[5] == 1 else ">"
        self._word = word = "Q" if self._is_wide else "I"
        header = self._unpack(f"HHI3{word}I6H", 16)
        self._type, self.machine, _, _, segments_at, self.table_at = header[:6]
        segment_size, segments, section_size, sections, self._names = header[8:]
        self.table_size = section_size * sections
        # The type, offset and size in the file of each.
        layout = "I4xQ16xQ" if self._is_wide else "II8xI"
        self._segments = [self._unpack(layout, segments_at + n * segment_size) for n in range(segments)]
        self._sections = [
            Section(*self._unpack(f"II4{word}II", self.table_at + n * section_size)) for n in range(sections)
        ]

    @classmethod
    def parse(cls, data: bytes | bytearray | mmap.mmap) -> "Elf | None":
        """Nothing for another kind of file, or for a damaged one, which the audit reports."""
        try:
            return cls(data) if data[:4] == MAGIC else None
        except (struct.error, IndexError, OverflowError):
            return None

    @classmethod
    def read(cls, path: Path) -> "Elf | None":
        """Patches stay in memory until `data` is written."""
        with path.open("rb") as file:
            return cls.parse(bytearray(MAGIC + file.read())) if file.read(4) == MAGIC else None

    @property
    def is_object(self) -> bool:
        return self._type == _RELOCATABLE

    @property
    def is_library(self) -> bool:
        """As opposed to a program, or to a file of debug symbols."""
        is_program = any(tag == _DT_FLAGS_1 and value & _DF_1_PIE for tag, value in self._tags) or (
            any(kind == _PT_INTERP for kind, _, _ in self._segments) and not self.dynamic("soname")
        )
        return self._type == _SHARED and bool(self._tags) and not is_program

    @property
    def content_end(self) -> int:
        ends = [offset + size for _, offset, size in self._segments]
        return max([*ends, *(it.offset + it.size for it in self._sections if it.type != _NOBITS)], default=0)

    @property
    def end(self) -> int:
        """Of all that its headers account for."""
        return max(self.content_end, self.table_at + self.table_size)

    def with_table_at(self, offset: int) -> bytes:
        """Its content, padded up to the section table."""
        image = bytearray(self.data[: self.content_end].ljust(offset, b"\0"))
        struct.pack_into(self._order + self._word, image, 40 if self._is_wide else 32, offset)
        return bytes(image + self.data[self.table_at : self.table_at + self.table_size])

    def section(self, name: str) -> bytes:
        names = self._sections[self._names].offset if self._names < len(self._sections) else 0
        return next((self._content(it) for it in self._sections if self._text(names + it.name) == name), b"")

    def constants(self) -> Iterator[bytes]:
        """The data that is loaded."""
        for it in self._sections:
            if it.type == _PROGBITS and it.flags & (_ALLOCATED | _CODE) == _ALLOCATED:
                yield self._content(it)

    def code(self) -> list[bytes]:
        """An object for link-time optimisation has none, and then all of it counts."""
        return [self._content(it) for it in self._sections if it.flags & _CODE and it.size] or [bytes(self.data)]

    def dynamic(self, name: str) -> list[str]:
        """The texts of the dynamic entries `needed`, `soname`, `rpath` or `runpath`."""
        return [
            self._text(self._sections[table.link].offset + value)
            for table in self._tables(_DYNAMIC)
            for tag, value in self._tags
            if tag == _TEXT_TAGS[name]
        ]

    def source_files(self) -> Counter[str]:
        """The names that compilers gave its translation units. Stripping removes them."""
        names = (
            self._text(self._sections[table.link].offset + name).rpartition("/")[2]
            for table in self._tables(_SYMTAB)
            for name, info, *_ in _SYMBOL.iter_unpack(self._content(table))
            if info & 0xF == _STT_FILE
        )
        return Counter(filter(None, names))

    @cached_property
    def versions(self) -> dict[int, Version]:
        """By the number that symbols refer to them with."""
        found = {}
        for table in self._tables(_VERDEF):
            strings, at = self._sections[table.link].offset, table.offset
            for _ in range(table.info):
                number, first, step = self._unpack("4xH6xII", at)
                (name,) = self._unpack("I", at + first)
                # The first stands for the file itself.
                if number > 1:
                    found[number] = Version(self._text(strings + name), "", strings + name, at + 8)
                at += step
        for table in self._tables(_VERNEED):
            strings, at = self._sections[table.link].offset, table.offset
            for _ in range(table.info):
                count, library, first, step = self._unpack("2xHIII", at)
                entry = at + first
                for _ in range(count):
                    number, name, following = self._unpack("6xHII", entry)
                    text = self._text(strings + name)
                    found[number] = Version(text, self._text(strings + library), strings + name, entry)
                    entry += following
                at += step
        return found

    @cached_property
    def symbols(self) -> list[Symbol]:
        """Those that it imports and exports."""
        numbers = [number for it in self._tables(_VERSYM) for (number,) in struct.iter_unpack("<H", self._content(it))]
        return [
            Symbol(
                number,
                self._text(self._sections[table.link].offset + name),
                is_defined=bool(section),
                is_weak=info >> 4 == _WEAK,
                version=self.versions.get(numbers[number] & ~_NOT_DEFAULT) if numbers else None,
            )
            for table in self._tables(_DYNSYM)
            for number, (name, info, _, section, _, _) in enumerate(_SYMBOL.iter_unpack(self._content(table)))
            if info >> 4
        ]

    def retire(self, symbol: Symbol) -> None:
        """Its version is no longer the default, so that it serves earlier links and no new one."""
        at = self._tables(_VERSYM)[0].offset + 2 * symbol.number
        self._patch(at, struct.pack("<H", self._unpack("H", at)[0] | _NOT_DEFAULT))

    def make_ordinary(self, symbol: Symbol) -> None:
        """The loader keeps one copy of a unique symbol for the whole process, whatever its library or version."""
        at = self._tables(_DYNSYM)[0].offset + _SYMBOL.size * symbol.number + 4
        if self.data[at] >> 4 == _UNIQUE:
            self._patch(at, bytes([_GLOBAL << 4 | self.data[at] & 0xF]))

    def rename_versions(self, library: str, rename: Callable[[str], str]) -> None:
        """Those that it needs of that library or, with none, those that it defines. Names must keep their length."""
        for version in self.versions.values():
            if version.library == library:
                self._patch(version.name_at, name := rename(version.name).encode())
                self._patch(version.hash_at, struct.pack("<I", _hash(name)))

    @cached_property
    def _tags(self) -> list[tuple[int, int]]:
        return [entry for it in self._tables(_DYNAMIC) for entry in struct.iter_unpack("<qQ", self._content(it))]

    def _tables(self, kind: int) -> list[Section]:
        return [it for it in self._sections if it.type == kind] if self._is_wide and self._order == "<" else []

    def _content(self, section: Section) -> bytes:
        return b"" if section.type == _NOBITS else bytes(self.data[section.offset : section.offset + section.size])

    def _text(self, at: int) -> str:
        return self.data[at : self.data.find(b"\0", at)].decode(errors="replace")

    def _unpack(self, layout: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + layout, self.data, at)

    def _patch(self, at: int, content: bytes) -> None:
        assert isinstance(self.data, bytearray)
        self.data[at : at + len(content)] = content


def _hash(name: bytes) -> int:
    """The System V ABI's."""
    value = 0
    for letter in name:
        value = (value << 4) + letter
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value
