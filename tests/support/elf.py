"""The smallest shared library that the audit can read."""

import struct

_MACHINES = {"x86_64": 62, "aarch64": 183}
_PROGBITS, _STRTAB, _EXECUTABLE = 1, 3, 6


def library(machine="x86_64", code=b"", marks=()):
    """`marks` are pairs of a flag and a source, as the compiler wrapper leaves them."""
    comment = "".join(f"truewheel: {flag} compiled {source}\0" for flag, source in marks).encode()
    names = b"\0.shstrtab\0.text\0.comment\0"
    sections = [(b".shstrtab", _STRTAB, 0, names), (b".text", _PROGBITS, _EXECUTABLE, code)]
    body, headers = b"", bytes(64)
    for name, kind, flags, content in [*sections, (b".comment", _PROGBITS, 0, comment)]:
        at = 64 + len(body)
        headers += struct.pack("<IIQQQQIIQQ", names.index(name), kind, flags, at, at, len(content), 0, 0, 1, 0)
        body += content
    fields = (3, _MACHINES[machine], 1, 0, 0, 64 + len(body), 0, 64, 56, 0, 64, len(headers) // 64, 1)
    return b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields) + body + headers
