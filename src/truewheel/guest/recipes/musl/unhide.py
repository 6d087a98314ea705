"""Makes the functions of these object files visible. GCC hides those of its static unwinder."""

import struct
import sys
from pathlib import Path

_SYMTAB, _SYMBOL_SIZE, _SECTION_SIZE, _GLOBAL_FUNCTION = 2, 24, 64, 0x12


def main(*files: str) -> None:
    for path in map(Path, files):
        data = bytearray(path.read_bytes())
        (table,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
        for kind, start, size in struct.iter_unpack("<4xI16xQQ24x", data[table : table + count * _SECTION_SIZE]):
            for symbol in range(start, start + size, _SYMBOL_SIZE) if kind == _SYMTAB else ():
                if data[symbol + 4] == _GLOBAL_FUNCTION:
                    data[symbol + 5] &= ~3
        path.write_bytes(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
