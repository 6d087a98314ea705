"""MSVC's programs cl, link, lib and rc, as calls of GCC and binutils.

A flag is translated, or it is dropped because it has no effect on the code, or it is an error.
"""

import marshal
import os
import re
import sys

from . import compiler

# Each pattern is for a flag without its first letter. Its groups fill in the words that take its place.
_CL = {
    r"nologo|W[0-4X]-?|Wall|Wv:.*|w|w[deo1-4] ?\d+|(external|diagnostics|errorReport|constexpr|favor):.*|analyze.*": "",
    # Debug information, precompiled headers and the compiler's own work.
    r"Z[i7Iof]-?|Zm\d+|F[SC]|F[dpRra].*|MP\d*|Gm-?|Y[cu].*|Y-|bigobj|Brepro|cgthreads\d|experimental:.*|FD": "",
    # Kinds of optimisation, which the config's level decides.
    r"O[2x]|O[itgy]-?|Ob\d|G[FLwyT]-?|Qpar-?|Qvec-report:\d|d2FH4-?|jumptablerdata": "",
    # What GCC does in any case. With /MT, a binary needs no vcruntime, and none of GCC's does.
    r"EH(s|c|r|a-|c-|s-)+|M[DT]|G[dRrz]|GS-|sdl-|guard:cf-|volatile:iso|permissive-?|validate-charset-?": "",
    r"(source-charset:|execution-charset:)?utf-8|fp:except-|vm[gv]|vd[12]|arch:SSE2?": "",
    r"Zc:(__cplusplus|__STDC__|inline|wchar_t|forScope|preprocessor|rvalueCast|throwingNew|strictStrings|lambda"
    r"|twoPhase|externConstexpr|referenceBinding|sizedDealloc|alignedNew|ternary|enumTypes|templateScope)": "",
    r"Zc:(strictStrings|twoPhase|referenceBinding|inline|preprocessor)-": "",
    r"O[1s]": "-Os",
    r"Od": "-O0",
    r"GS|sdl": "-fstack-protector-strong",
    r"GR-": "-fno-rtti",
    r"J": "-funsigned-char",
    r"Zp(\d+)": r"-fpack-struct=\1",
    r"fp:precise": "-ffp-contract=off",
    r"fp:strict": "-ffp-contract=off -frounding-math",
    r"fp:contract": "-ffp-contract=fast",
    r"fp:fast": "-ffast-math -fno-finite-math-only",
    r"arch:SSE4\.2": "-msse4.2",
    r"arch:AVX": "-mavx",
    r"arch:AVX2": "-march=x86-64-v3",
    r"arch:AVX512": "-march=x86-64-v4",
    r"openmp(:\w+)?": "-fopenmp",
    r"std:c\+\+latest": "-std=gnu++23",
    r"std:clatest": "-std=gnu23",
    r"std:c((\+\+)?\d\d)(preview)?": r"-std=gnu\1",
    r"D([^#=]+)#(.*)": r"-D\1=\2",
    r"([DUI])(.+)": r"-\1\2",
    r"FI(.+)": r"-include \1",
    r"([cE])": r"-\1",
    r"EP": "-E -P",
    r"Zs": "-fsyntax-only",
    r"LD": "-shared",
    r"F[oe]:?(.+)": r"-o \1",
    r"TP": "-x c++",
    r"TC": "-x c",
    r"Tp(.+)": r"-x c++ \1",
    r"Tc(.+)": r"-x c \1",
}
_RUNTIMES = r"(lib)?(ucrt|vcruntime|cmt|cpmt)|msvcp?rt|oldnames|legacy_stdio_definitions|vcomp"
_LINK = {
    r"nologo|(INCREMENTAL|LTCG|DEBUG|MANIFEST\w*|PDB\w*|OPT|IGNORE|ERRORREPORT|VERBOSE|WX|MAP|VERSION|TLBID)(:.*)?": "",
    # What GNU ld does in any case.
    r"MACHINE:(X64|AMD64)|DYNAMICBASE|NXCOMPAT|HIGHENTROPYVA|LARGEADDRESSAWARE|RELEASE|Brepro|d2:-FH4-?|GUARD:NO": "",
    rf"((NO)?DEFAULTLIB:)({_RUNTIMES})d?(\.lib)?|SUBSYSTEM:CONSOLE.*": "",
    r"SUBSYSTEM:WINDOWS.*": "-mwindows",
    r"DLL": "-shared",
    r"OUT:(.+)": r"-o \1",
    r"LIBPATH:(.+)": r"-L\1",
    r"DEF:(.+)": r"\1",
    r"DEFAULTLIB:(.+?)(\.lib)?": r"\1.lib",
    r"IMPLIB:(.+)": r"-Wl,--out-implib,\1",
    r"INCLUDE:(.+)": r"-u \1",
    r"STACK:(\w+).*": r"-Wl,--stack,\1",
    r"WHOLEARCHIVE:(.+)": r"-Wl,--whole-archive \1 -Wl,--no-whole-archive",
    r"EXPORT:(.+)": r"/EXPORT:\1",
}
_TAKES_A_VALUE = ("D", "U", "I", "FI", "Tp", "Tc", "wd", "we", "Fo:", "Fe:")


def is_flag(word: str) -> bool:
    """Of MSVC's, as opposed to a path."""
    return word[:1] == "/" and not os.path.exists("/" + word[1:].partition("/")[0])


def is_runtime(library: str) -> bool:
    return bool(re.fullmatch(_RUNTIMES, library, re.IGNORECASE))


def translate(words: list[str], *, for_link: bool, dashes: bool = True) -> list[str]:
    """A flag with a dash that MSVC does not have is one for GCC. Without `dashes`, all such flags are."""
    found: list[str] = []
    rest = iter(words)
    for word in rest:
        if not (is_flag(word) or (dashes and word[:1] == "-")):
            found.append(word)
            continue
        flag = word[1:] + (next(rest, "") if word[1:] in _TAKES_A_VALUE else "")
        if flag in ("O2", "Ox"):
            found = [it for it in found if it not in ("-O0", "-Os")]
        for table in (_LINK, _CL) if for_link else (_CL, _LINK):
            matches = ((re.fullmatch(it, flag, re.I if table is _LINK else 0), to) for it, to in table.items())
            # A flag for the other program is harmless only if it stands for nothing.
            is_own = (table is _LINK) == for_link or not dashes
            if hit := next(((match, to) for match, to in matches if match and (is_own or not to)), None):
                found += [hit[0].expand(part) for part in hit[1].split()]
                break
        else:
            if is_flag(word) or re.match(r"(arch|guard|fp|Zc|std):|EH|RTC|Qspectre|M[DT]d", flag):
                sys.exit(
                    f"error: MSVC's flag {word} cannot be translated for GCC, which compiles this wheel. If the code "
                    f'is right without it, set drop-flags = ["{word}"]'
                )
            found.append(word)
    return found


def _cl(words: list[str]) -> list[list[str]]:
    at = next((index for index, word in enumerate(words) if word.lower() in ("/link", "-link")), len(words))
    args = translate(words[:at], for_link=False)
    output, sources = (
        compiler.option(args, "-o"),
        [it for it in compiler.inputs(args) if it.endswith(compiler.C_AND_CXX_SUFFIXES)],
    )
    if not sources and "-x" not in args:
        return _link(words[at + 1 :], args) if compiler.inputs(args) else [["gcc", "--version"]]
    if "-c" not in args:
        is_link = {"-E", "-fsyntax-only"}.isdisjoint(args)
        return _link(words[at + 1 :], args) if is_link else [["gcc", *args]]
    if output and not output.endswith("/"):
        return [["gcc", *args]]
    common = [arg for arg in args if arg not in (*sources, "-o", output)]
    return [["gcc", *common, it, "-o", f"{output}{os.path.splitext(os.path.basename(it))[0]}.obj"] for it in sources]


def _link(words: list[str], compiling: list[str] | None = None) -> list[list[str]]:
    args = translate(words, for_link=True)
    if compiling:
        # g++ would take C for C++.
        return [["gcc", *compiling, "-x", "none", *args, "-lstdc++"]]
    # MSVC finds a symbol in any library, whatever their order.
    return [["g++", "-Wl,--start-group", *args, "-Wl,--end-group"]]


def _lib(words: list[str]) -> list[list[str]]:
    args = translate(words, for_link=True)
    output, files = compiler.option(args, "-o"), compiler.inputs(args)
    if definitions := [file for file in files if file.lower().endswith(".def")]:
        return [["dlltool", "-d", definitions[0], "-l", output]]
    return [["rm", "-f", output], ["ar", "qcsD", output, *files]]


def _rc(words: list[str]) -> list[list[str]]:
    *flags, source = words
    joined = re.sub(r"(?i)(^|\0)([-/](?:fo|i|d))\0", r"\1\2", "\0".join(flags)).split("\0")
    output = next((it[3:] for it in joined if it[1:3].lower() == "fo"), f"{os.path.splitext(source)[0]}.res")
    options = [f"-{it[1].upper()}{it[2:]}" for it in joined if it[1:2].lower() in ("i", "d")]
    return [["windres", "-O", "coff", "-DRC_INVOKED", *options, "-i", source, "-o", output]]


def main(program: str, given: list[str], env: dict[str, str]) -> int:
    from .bridge import for_compiler, split

    with open(compiler.SETTINGS, "rb") as file:
        drop = marshal.load(file)["drop"]
    name = {"cl": "CL", "link": "LINK"}.get(program, "")
    first, last = (for_compiler(split(env.get(it, ""))) for it in (name, f"_{name}_"))
    words = compiler.without([*first, *given, *last], drop)
    searched = [
        f"{flag}{it}" for flag, key in (("-I", "INCLUDE"), ("-L", "LIB")) for it in env.get(key, "").split(";") if it
    ]
    for argv in {"cl": _cl, "link": _link, "lib": _lib, "rc": _rc}[program](words):
        argv += searched if argv[0] in ("gcc", "g++") else []
        if sum(map(len, argv)) > compiler.LONGEST_COMMAND:
            argv = compiler.within_limits(argv, f"/tmp/msvc-{os.getpid()}")
        if status := os.waitstatus_to_exitcode(os.waitpid(os.posix_spawnp(argv[0], argv, env), 0)[1]):
            return status
    return 0
