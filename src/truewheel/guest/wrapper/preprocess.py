#!/opt/truewheel/frontend/bin/python -IS
"""ccache runs the preprocessor through this, and hashes what it prints.

The preprocessor's output has lost the spaces that columns depend on, so a digest of the headers is added. If the
compiler may read a file that the output does not show, this fails, and ccache then compiles without the cache.
"""

import os
import sys
from _blake2 import blake2b

_UNCHANGING = tuple(b"/opt/truewheel/" + name for name in (b"gcc", b"clang", b"sysroot-", b"musl", b"mingw"))
_ASSEMBLY = rb"asm(?:__)?\b((?:\s|\b(?:__)?(?:volatile|inline|goto)(?:__)?\b|#.*\n)*\()"
_STRING = rb'(?:\s|#.*\n)*(?:R"([^(\s]*)\(((?s:.*?))\)\1"|"((?:[^"\\]|\\.)*)")'
# A macro of the assembler's can put any directive together.
_READS_A_FILE = rb"incbin|\.include|\.macro|\.irp"


def _outside_toolchain(text: bytes) -> "list[tuple[bytes, bytes]]":
    """The stretches of the output that can change, each with the line marker that begins it."""
    stretches = []
    start = 0 if text.startswith(b"# ") else -1
    while start >= 0:
        end = text.find(b"\n# ", start + 1)
        if not text.startswith(_UNCHANGING, text.find(b'"', start) + 1):
            marker, _, body = text[start : end if end >= 0 else None].lstrip().partition(b"\n")
            stretches.append((marker, body))
        start = end
    return stretches


def _name(marker: bytes) -> bytes:
    name = marker.partition(b'"')[2].rpartition(b'"')[0]
    return name.decode("unicode_escape").encode("latin-1") if b"\\" in name else name


def may_read_files(text: bytes) -> bool:
    """Whether any inline assembly in it may, in whatever way its text is spelt."""
    import re

    strings = re.compile(_STRING)
    for statement in re.finditer(_ASSEMBLY, text):
        pieces, at = [], statement.end()
        while string := strings.match(text, at):
            pieces.append(string[2] or (string[3] or b"").decode("unicode_escape", "replace").encode(errors="replace"))
            at = string.end()
        # Braces and %{ choose among dialects. A statement without a literal computes its text.
        assembly = re.sub(rb"[{}%]|\|[^}\n]*}", b"", b"".join(pieces))
        is_keyword = not re.search(rb"[A-Za-z0-9]_*$", text[max(statement.start() - 3, 0) : statement.start()])
        if re.search(_READS_A_FILE, assembly, re.IGNORECASE) or (is_keyword and not pieces):
            return True
    return False


def digest_of_inputs(text: bytes) -> str:
    """Of the headers behind the preprocessor's output. Empty if that is not all that the compiler reads."""
    stretches = _outside_toolchain(text)
    code = b"\n".join(body if marker[2:3].isdigit() else marker + b"\n" + body for marker, body in stretches)
    if not stretches or (b"asm" in code and may_read_files(code)):
        return ""
    digest = blake2b(digest_size=20)
    # The flag 1 says that a file is entered, which sets it apart from what a #line names.
    for name in dict.fromkeys(_name(marker) for marker, _ in stretches if marker.rpartition(b'"')[2][:2] == b" 1"):
        if name.startswith(b"<"):
            continue
        # As MinGW's compilers read a name from Windows.
        name = name if os.path.exists(name) else name.rpartition(b"Z:")[2].replace(b"\\", b"/")
        if not os.path.isfile(name) or os.path.exists(name + b".gch"):
            return ""
        with open(name, "rb") as file:
            digest.update(blake2b(file.read()).digest())
    return digest.hexdigest()


def main() -> int:
    reader, writer = os.pipe()
    pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
    os.close(writer)
    with open(reader, "rb") as pipe:
        text = pipe.read()
    if os.waitpid(pid, 0)[1] or not (digest := digest_of_inputs(text)):
        return 1
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.write(f"\n/* {digest} */\n".encode())
    return 0


if __name__ == "__main__":
    sys.exit(main())
