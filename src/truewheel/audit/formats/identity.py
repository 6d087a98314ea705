"""Which system a binary of any format is for. That is all that is asked of those which truewheel does not build."""

import shutil
import struct
import tempfile
import zipfile
from dataclasses import dataclass
from typing import IO

from truewheel.audit.formats import elf
from truewheel.audit.formats.elf.binary import Binary

_PE = {0x14C: "x86", 0x8664: "AMD64", 0xAA64: "ARM64"}
_MACH_O = {0x1000007: "x86_64", 0x100000C: "arm64"}
_OTHER = "another machine"
# A Java class starts as a universal binary does, and has its version, 45 or more, in place of the count.
_MOST_SLICES = 20
_HEADER = 4096


@dataclass(frozen=True)
class Identity:
    name: str
    # It is empty for a file that is no binary.
    format: str = ""
    machines: tuple[str, ...] = ()
    # What it is linked with, which is read of ELF and PE files.
    libraries: tuple[str, ...] = ()
    # An ELF file shows that, whatever its name.
    is_module: bool = False

    def __str__(self) -> str:
        return f"{self.format} for {' and '.join(self.machines)}" if self.format else "no binary"


def identify(archive: zipfile.ZipFile, name: str) -> Identity:
    with archive.open(name) as member:
        start = member.read(_HEADER)

        def number(layout: str, at: int) -> int:
            return int(struct.unpack_from(layout, start.ljust(2 * _HEADER, b"\0"), at)[0])

        if start.startswith(b"\xcf\xfa\xed\xfe"):
            return Identity(name, "Mach-O", (_MACH_O.get(number("<I", 4), _OTHER),))
        if start.startswith(b"\xca\xfe\xba\xbe") and (count := number(">I", 4)) < _MOST_SLICES:
            return Identity(
                name, "Mach-O", tuple(_MACH_O.get(number(">I", 8 + 20 * it), _OTHER) for it in range(count))
            )
        if start.startswith(b"\0asm"):
            return Identity(name, "WebAssembly", ("wasm32",))
        if not start.startswith((elf.MAGIC, b"MZ")):
            return Identity(name)
        # On disk, since some are larger than truewheel may be.
        with tempfile.NamedTemporaryFile() as file:
            file.write(start)
            shutil.copyfileobj(member, file)
            file.seek(0)
            return _of_elf(name, file) if start.startswith(elf.MAGIC) else _of_pe(name, file.name)


def _of_elf(name: str, file: IO[bytes]) -> Identity:
    try:
        binary = Binary(name, file, {})
        return Identity(name, "ELF", (binary.machine,), tuple(binary.dynamic("needed")), binary.is_module)
    except elf.DAMAGED:
        return Identity(name)


def _of_pe(name: str, path: str) -> Identity:
    import pefile

    try:
        with pefile.PE(path, fast_load=True) as image:
            imports = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]
            image.parse_data_directories([imports], import_dllnames_only=True)
            libraries = (it.dll.decode(errors="replace") for it in getattr(image, "DIRECTORY_ENTRY_IMPORT", ()))
            return Identity(name, "PE", (_PE.get(image.FILE_HEADER.Machine, _OTHER),), tuple(libraries))
    except pefile.PEFormatError:
        return Identity(name)
