"""Fits MinGW's headers and libraries to -mlong-double-64.

For MSVC, and so for Python, NumPy and the C runtime, `long double` is `double`. MinGW's libraries were compiled for one
of 80 bits. Their functions that take it get other names here, under which they still find each other, and the old name
leads to the function for `double`. Where there is none, a link fails instead of computing with the wrong bits.
"""

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

_PREFIX = "x86_64-w64-mingw32-"
_DECLARATION = re.compile(r"(\w+) *\(([^;{}()]*)\)")
_IRREGULAR = {"nexttoward": "nextafter", "nexttowardl": "nextafter"}
_CLASSIFIERS = re.compile(r"(?ms)(__CRT_INLINE int __cdecl (__\w+)l \(long double (\w+)\))\s*\{.*?^  \}$")
_BUILTINS = {
    "__isnan": "__builtin_isnan({})",
    "__signbit": "__builtin_signbit({}) != 0",
    "__fpclassify": "__builtin_fpclassify(FP_NAN, FP_INFINITE, FP_NORMAL, FP_SUBNORMAL, FP_ZERO, {})",
}


def _run(tool: str, *arguments: object, text: str = "") -> str:
    return subprocess.check_output([_PREFIX + tool, *map(str, arguments)], input=text, text=True)


def _rewrite(link: Path, text: str) -> None:
    link.unlink()
    link.write_text(text, encoding="latin-1")


def _mend_headers(folder: Path) -> None:
    def by_builtin(match: re.Match[str]) -> str:
        return f"{match[1]} {{ return {_BUILTINS[match[2]].format(match[3])}; }}"

    # These pick the bits apart.
    text, count = _CLASSIFIERS.subn(by_builtin, (folder / "math.h").read_text(encoding="latin-1"))
    assert count == len(_BUILTINS), count
    _rewrite(folder / "math.h", text)
    # MinGW's own printf and scanf take %Lf for 80 bits, and libstdc++ insists on them. MSVC's code has Windows's.
    for header in sorted(folder.glob("*.h")):
        text = header.read_text(encoding="latin-1")
        if "__USE_MINGW_ANSI_STDIO" in text and header.name != "_mingw.h":
            _rewrite(header, text.replace("__USE_MINGW_ANSI_STDIO", "__TRUEWHEEL_NEVER_DEFINED"))


def _c_twins() -> dict[str, str]:
    """By each function that takes or returns one: that for `double`, if there is one."""
    source = "".join(f"#include <{name}.h>\n" for name in ("math", "complex", "stdlib", "wchar"))
    text = _run("gcc", "-E", "-P", "-D_GNU_SOURCE", "-xc", "-", text=source)
    statements = re.split(r"[;{}]", re.sub(r"#pragma.*|__attribute__ *\(\(.*?\)\)", "", text))
    declared = {match[1]: it for it in statements if "return" not in it and (match := _DECLARATION.search(it))}
    wide = [name for name, statement in declared.items() if "long double" in statement and name != "sizeof"]
    twins = {name: _IRREGULAR.get(name) or re.sub(r"l$|l(?=d$)", "", name) for name in wide}
    return {name: twin if twin in declared and twin != name else "" for name, twin in twins.items()}


def _cxx_twins(library: Path) -> dict[str, str]:
    rows = (line.split() for line in _run("nm", "--defined-only", library).splitlines())
    names = sorted({row[2] for row in rows if len(row) == 3 and row[1] == "T"})
    by_text = dict(zip(_run("c++filt", text="\n".join(names)).splitlines(), names, strict=True))
    return {
        name: by_text.get(text.replace("long double", "double"), "")
        for text, name in by_text.items()
        if "long double" in text
    }


def _redirect(library: Path, renamed: Mapping[str, str], twins: Mapping[str, str]) -> None:
    Path("names").write_text("".join(f"{name} __x87_{name}\n" for name in renamed))
    original = library.resolve()
    library.unlink()
    _run("objcopy", "--strip-debug", "-D", "--redefine-syms=names", original, library)
    # One member for each, so that a project may define some of them itself.
    members = {f"twin{number}.o": row for number, row in enumerate(row for row in twins.items() if row[1])}
    for member, (name, twin) in members.items():
        _run("as", "-o", member, text=f".globl {name}\n.def {name}; .scl 2; .type 32; .endef\n{name}: jmp {twin}\n")
    _run("ar", "rsD", library, *members)


def _list(part: Path, copies: Mapping[Path, Path]) -> None:
    """For the SBOM, each copy belongs to the package of its original."""
    mingw = part.with_name("mingw")
    packages = json.loads((mingw / ".inventory/packages.json").read_bytes())
    for package in packages:
        owned = {(mingw / name).resolve() for name in package["libraries"]}
        package["libraries"] = [str(copy.relative_to(part)) for copy, original in copies.items() if original in owned]
    (part / ".inventory").mkdir()
    (part / ".inventory/packages.json").write_text(json.dumps([it for it in packages if it["libraries"]]))


def main(sysroot: Path, part: Path) -> None:
    _mend_headers(sysroot / "include")
    c, cxx = _c_twins(), _cxx_twins(sysroot / "lib/libstdc++.a")
    added = {"libmingwex.a": c, "libmsvcrt.a": {}, "libucrt.a": {}, "libstdc++.a": cxx}
    _list(part, {sysroot / "lib" / name: (sysroot / "lib" / name).resolve() for name in added})
    for name, twins in added.items():
        _redirect(sysroot / "lib" / name, c | cxx, twins)
    print("Without a twin:", *(name for name, twin in (c | cxx).items() if not twin))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
