"""The compiler's runtime libraries as links find them: shared as far as the tag promises, and static beyond that.

Only code without state may be static, or two binaries would disagree about it. A binary that needs any other new
symbol takes it from the shared library all the same, and `cxx_runtime` then gives the wheel a library of its own.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import messages, paths
from ..formats.elf.policy import allowed_versions
from ..formats.elf.reader import Elf

# Members of libstdc++.a: strings, string streams, the standard exceptions' constructors and sized deallocation.
# Locales must never join them. An old library's locale lacks the new facets, and the first use of one crashes.
_STATELESS = re.compile(
    r"(lt\d+-)?(w?string-inst|w?string-io-inst|sstream-inst|istream-string|sso_string|cow-stdexcept|cxx11-stdexcept"
    r"|functexcept|snprintf_lite|assert_fail|bad_array_new|bad_array_length|eh_aux_runtime|del_ops|del_opvs)\.o"
)
_OWN_MEMBERS = {"streams.o": ["-DSTREAMS", "-Wno-prio-ctor-dtor"], "terminate.o": []}


def run(request: messages.Linkage) -> None:
    allowed = allowed_versions(request.platform_tag)
    static = _write_archive(request.compiler)
    _write_shared(request.compiler, "libstdc++.so.6", lambda name, version: name in static and version not in allowed)
    Path(paths.LINKAGE, "libstdc++.so").write_text(f"GROUP({paths.LINKAGE}/libstdc++.so.6 {paths.STATELESS_CXX})\n")
    # libgcc.a has all of libgcc_s but the unwinder, which must be shared for exceptions to cross binaries.
    _write_shared(request.compiler, "libgcc_s.so.1", lambda _name, version: version not in allowed)
    Path(paths.LINKAGE, "libgcc_s.so").write_text(f"GROUP({paths.LINKAGE}/libgcc_s.so.1 -lgcc)\n")


def _write_archive(compiler: Sequence[str]) -> set[str]:
    """Returns the symbols that it defines."""
    with tempfile.TemporaryDirectory() as folder:

        def call(*argv: str) -> str:
            return subprocess.check_output(argv, cwd=folder, text=True)

        members = sorted(filter(_STATELESS.fullmatch, call(paths.REAL_AR, "t", paths.STATIC_CXX).split()))
        call(paths.REAL_AR, "x", paths.STATIC_CXX, *members)
        for name, flags in _OWN_MEMBERS.items():
            call(
                *compiler,
                "-O2",
                "-fPIC",
                "-fexceptions",
                *flags,
                "-c",
                f"{paths.GUEST}/formats/elf/newer_cxx.c",
                "-o",
                name,
            )
        Path(paths.STATELESS_CXX).parent.mkdir()
        call(paths.REAL_AR, "rcsD", paths.STATELESS_CXX, *members, *_OWN_MEMBERS)
        return set(call(paths.REAL_NM, "--defined-only", "--extern-only", "-j", paths.STATELESS_CXX).split())


def _write_shared(compiler: Sequence[str], name: str, is_static: Callable[[str, str], bool]) -> None:
    """A copy to link against, from which no new link takes the symbols that are to be static."""
    original = subprocess.check_output([*compiler, f"-print-file-name={name}"], text=True).strip()
    subprocess.run([paths.REAL_STRIP, "-o", copy := Path(paths.LINKAGE, name), original], check=True)
    library = Elf(bytearray(copy.read_bytes()))
    for symbol in library.symbols:
        if symbol.is_defined and symbol.version and is_static(symbol.name, symbol.version.name):
            library.retire(symbol)
    copy.write_bytes(library.data)
