"""Which files a Fortran compile reads and writes besides those that its command names.

gfortran lists them only with -cpp, which changes how it reads a source. So the text is read here, in every form that
the compiler might take it to have. A name too many costs a miss in the cache, and nothing else.
"""

import os
import re
import subprocess
import zlib
from collections.abc import Iterator

from .compiler import inputs, option

_PREPROCESSED = (".fpp", ".F", ".FOR", ".FPP", ".FTN", ".F90", ".F95", ".F03", ".F08")
_INCLUDE = re.compile(r"""(?i)i\s*n\s*c\s*l\s*u\s*d\s*e\s*(?:"([^"\n]+)"|'([^'\n]+)')""")
_USE = re.compile(r"(?=use(?:,\w+::|::)?([\w$]+))")
_MODULE = re.compile(r"(?m)(?:^|;)\d*module([\w$]+)(?=;|$)")
_SUBMODULE = re.compile(r"submodule\(([\w$]+)(?::([\w$]+))?\)([\w$]+)")
# OpenMP's conditional lines are code or comments, as a flag decides.
_SENTINELS = re.compile(r"(?m)^[c*!]\$(?=[\s\d&])|^[ \t]*!\$(?=[\s&])")
_DEBUG_LINES = re.compile(r"(?m)^d")


def _free_form(text: str, width: int) -> str:
    lines = (line[:width].partition("!")[0].strip() for line in text.split("\n") if not line.startswith("#"))
    return re.sub(r"&\n&?", "", "\n".join(filter(None, lines)))


def _fixed_form(text: str, width: int) -> str:
    pieces = []
    for line in text.split("\n"):
        # A tab ends the label, and a digit after it marks a continuation.
        line = re.sub(r"^[ \d]{0,5}\t([1-9]?)", lambda it: f"     {it[1] or ' '}", line)[:width]
        is_continued = line[:5] == "     " and line[5:6] not in ("", " ", "0")
        if line[:1] not in "c*d#" and (is_continued or line.partition("!")[0].strip()):
            pieces.append(("" if is_continued else "\n") + line[6:].partition("!")[0])
    return "".join(pieces)


def _readings(text: str, widths: set[int]) -> Iterator[str]:
    """Its statements in lower case, one a line and without blanks."""
    text = text.lower().replace("\r", "").removeprefix("\xef\xbb\xbf")
    with_conditional = _SENTINELS.sub("  ", text)
    texts = {text, with_conditional, _DEBUG_LINES.sub(" ", text), _DEBUG_LINES.sub(" ", with_conditional)}
    joined = {form(it, width) for it in texts for form in (_free_form, _fixed_form) for width in widths}
    # The text as it is has what follows a string with a `!` in it.
    return (re.sub(r"[^\S\n]", "", it) for it in (*joined, text))


class FortranUnit:
    def __init__(self, argv: list[str]) -> None:
        self._argv = argv
        self._source = inputs(argv[1:])[0]
        self._modules = option(argv, "-J") or "."
        self._text = ""
        self._defined: set[str] = set()

    def reads(self) -> tuple[bytes, list[str]] | None:
        """The text that is compiled, and each path that may be opened. None if that cannot be told."""
        argv = self._argv
        if (source := self._preprocessed()) is None:
            return None
        folders = [".", os.path.dirname(self._source), self._modules]
        for previous, arg in zip(argv, argv[1:], strict=False):  # noqa: RUF007
            if previous in ("-I", "-isystem", "-fintrinsic-modules-path"):
                folders.append(arg)
            elif flag := re.match(r"-I(?=.)|-fintrinsic-modules-path=", arg):
                folders.append(arg[flag.end() :])
        self._text = source.decode("latin-1")
        # A preprocessed source stands for the file that its first line names.
        folders += [os.path.dirname(name) for name in re.findall(r'\A# \d+ "(.*)"', self._text)]

        texts, paths = [self._text], dict[str, None]()
        for text in texts:
            for name in (os.fsdecode("".join(names).encode("latin-1")) for names in _INCLUDE.findall(text)):
                for path in (os.path.join(folder, name) for folder in folders):
                    if path not in paths and os.path.isfile(path):
                        with open(path, encoding="latin-1", newline="") as file:
                            texts.append(file.read())
                    paths[path] = None

        lengths = re.findall(r"-f(?:fixed|free)-line-length-(\d+)", " ".join(argv))
        widths = {72, 132, 1 << 30, *map(int, lengths)}
        used: set[str] = set()
        for statements in _readings("\n".join(texts), widths):
            used.update(f"{name}.mod" for name in _USE.findall(statements))
            self._defined.update(name + end for name in _MODULE.findall(statements) for end in (".mod", ".smod"))
            for ancestor, parent, name in _SUBMODULE.findall(statements):
                used.add(f"{ancestor}@{parent}.smod" if parent else f"{ancestor}.smod")
                self._defined.add(f"{ancestor}@{name}.smod")
        modules = [os.path.join(folder, name) for name in sorted(used) for folder in dict.fromkeys(folders)]
        return source, [*paths, *modules]

    def writes(self) -> list[str] | None:
        """After the compile: its modules and its object. None if a module may be another source's."""
        files = [path for name in sorted(self._defined) if os.path.isfile(path := os.path.join(self._modules, name))]
        for path in files:
            with open(path, "rb") as file:
                heading = zlib.decompressobj(47).decompress(file.read(), 4096).partition(b"\n")[0].decode("latin-1")
            creator = os.path.basename(heading.partition(" created from ")[2])
            if creator != os.path.basename(self._source) and f'{creator}"' not in self._text.partition("\n")[0]:
                return None
        return [*files, option(self._argv, "-o") or f"{os.path.splitext(os.path.basename(self._source))[0]}.o"]

    def _preprocessed(self) -> bytes | None:
        argv = self._argv
        switch = [arg for arg in argv if arg in ("-cpp", "-nocpp")][-1:]
        if switch == ["-cpp"] or (not switch and self._source.endswith(_PREPROCESSED)):
            kept = [arg for before, arg in zip(["", *argv], argv, strict=False) if "-o" not in (before, arg[:2])]
            done = subprocess.run([*kept, "-E"], capture_output=True)
            return None if done.returncode else done.stdout
        with open(self._source, "rb") as file:
            return file.read()
