"""Taking en_US.UTF-8, which tests expect of any manylinux system, out of glibc's archive of every locale.

The archive is 100 to 200 MB, and a sysroot has no program that could extract from it on every machine.
"""

import mmap
import struct
from pathlib import Path

_ARCHIVE = "*/sysroot/usr/lib64/locale/locale-archive.tmpl"
_LOCALE = b"en_US.utf8"
# In the archive's order. LC_ALL has a place there, but no file.
_CATEGORIES = (
    *("LC_CTYPE", "LC_NUMERIC", "LC_TIME", "LC_COLLATE", "LC_MONETARY", "LC_MESSAGES/SYS_LC_MESSAGES", ""),
    *("LC_PAPER", "LC_NAME", "LC_ADDRESS", "LC_TELEPHONE", "LC_MEASUREMENT", "LC_IDENTIFICATION"),
)


def extract_locale(prefix: Path) -> None:
    for path in prefix.glob(_ARCHIVE):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as archive:
            table, _, slots = struct.unpack_from("<3I", archive, 8)
            entries = struct.iter_unpack("<3I", archive[table : table + 12 * slots])
            record = next(at for _, name, at in entries if archive[name : name + len(_LOCALE) + 1] == _LOCALE + b"\0")
            for number, category in enumerate(_CATEGORIES):
                start, size = struct.unpack_from("<2I", archive, record + 4 + 8 * number)
                if category:
                    (copy := path.parent / _LOCALE.decode() / category).parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(archive[start : start + size])
