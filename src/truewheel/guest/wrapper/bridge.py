#!/opt/truewheel/frontend/bin/python -IS
"""Runs one of the root's programs for a program of Windows, which has started its namesake, `bridge.exe`.

The argument is the stem of four files: the request, and the input, output and errors. Each compile comes this way, so
it imports little.
"""

import os
import sys

_DRIVE_C = "/run/truewheel/wine/drive_c"
_MSVC = ("cl", "link", "lib", "rc")
_COMPILERS = (*_MSVC, "gcc", "g++", "cc", "c++", "cpp", "ar", "ranlib", "windres", "dlltool", "strip")
# A drive's letter follows no small letter, unless that ends a flag.
_BEFORE_A_DRIVE = r"\\\\\?\\|(?<![a-z])|(?<=-[a-z][a-z])|(?<=[-/]F[a-z])|(?<=[-/]T[cp])|(?<=[-/]fo)|(?<=-isystem)"
# Wine has replaced these with its own.
_KEPT = ("PATH", "HOME", "PWD", "USER", "WINEPATH")


def without_drives(text: str) -> str:
    """Each path in it that begins with a drive's letter becomes Linux's."""
    if ":\\" not in text and ":/" not in text:
        return text
    import re

    def replace(match: "re.Match[str]") -> str:
        return (_DRIVE_C if match[1] in "Cc" else "") + _true_case(re.sub(r"[\\/]+", "/", match[2]))

    return re.sub(rf"""(?:{_BEFORE_A_DRIVE})([CZcz]):([\\/][^;,"]*)""", replace, text)


def _true_case(path: str) -> str:
    """Windows finds Include as include, and the compiler would not."""
    folder, _, name = path.rpartition("/")
    if os.path.lexists(path) or not folder:
        return path
    names = os.listdir(folder) if os.path.isdir(folder := _true_case(folder)) else []
    alike = [it for it in sorted(names) if it.lower() == name.lower()]
    return f"{folder}/{alike[0] if alike and name not in alike else name}"


def for_compiler(words: list[str]) -> list[str]:
    """Relative paths have backslashes too. In a macro, those are the project's own."""

    def is_macro(before: str, word: str) -> bool:
        is_linkers = word[1:].upper().startswith(("DEF:", "DEFAULTLIB:"))
        return before in ("-D", "/D") or (word[:2] in ("-D", "/D") and not is_linkers)

    pairs = zip(["", *words], words, strict=False)
    return [word if is_macro(before, word) else without_drives(word).replace("\\", "/") for before, word in pairs]


def for_program(word: str) -> str:
    """Any program may be given text, so a relative path is known by the file or folder that it names."""
    flag, equals, value = without_drives(word).rpartition("=")
    path = value.replace("\\", "/")
    return flag + equals + (path if path[:1] != "/" and os.path.exists(path) else value)


def split(line: str) -> list[str]:
    """As programs of Windows read a response file: a backslash escapes only before a quote."""
    import re

    def piece(match: "re.Match[str]") -> str:
        pairs, is_escaped = divmod(len(match[1]), 2)
        return "\\" * pairs + '"' * is_escaped

    words = re.findall(r"""(?:\\\\|\\"|"(?:\\\\|\\"|[^"])*"|\S)+""", line)
    return [re.sub(r'(\\*)"', piece, word) for word in words]


def _expanded(words: list[str]) -> list[str]:
    found = []
    for word in words:
        if word[:1] == "@" and os.path.isfile(name := for_compiler([word[1:]])[0]):
            with open(name, "rb") as file:
                data = file.read()
            found += _expanded(split(data.decode("utf-16" if data[:2] == b"\xff\xfe" else "utf-8-sig", "replace")))
        else:
            found.append(word)
    return found


def _variables(entries: list[str]) -> dict[str, str]:
    env = dict(os.environ)
    for name, _, value in (entry.partition("=") for entry in entries):
        if name and name.upper() not in _KEPT:
            value = without_drives(value)
            env[name] = value.replace(";", ":") if value[:1] == "/" and name.endswith(("PATH", "LIBDIR")) else value
    return env


def _for_windows(argv: list[str], env: dict[str, str]) -> int:
    """Backends compare the paths that cargo tells with their own, and start the linker that the compiler names."""
    import re
    import subprocess

    done = subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=None if argv[0] == "cargo" else subprocess.PIPE)
    for descriptor, text in ((1, done.stdout), (2, done.stderr or b"")):
        paths = rb'(?<=[:,\[]")/(?:project|job|tmp|opt|usr)\b[^"]*'
        text = re.sub(paths, lambda path: b"Z:" + path[0].replace(b"/", rb"\\"), text)
        text = re.sub(rb"/opt/truewheel/\S+/bin/(ld|as|ar)\b(?!\S)", rb"Z:/usr/lib/truewheel/bridges/\1.exe", text)
        # maturin would take another host for a cross build, and not ask the Python.
        text = re.sub(rb"(?m)^host: .*", f"host: {env.get('CARGO_BUILD_TARGET')}".encode(), text)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(text)
    return done.returncode


def main(stem: str) -> int:
    with open(f"{stem}.0", "rb") as file:
        program, folder, *rest = file.read().decode("utf-16-le").split("\0")[:-1]
    for number, flags in enumerate((os.O_RDONLY, os.O_WRONLY | os.O_APPEND, os.O_WRONLY | os.O_APPEND)):
        os.dup2(os.open(f"{stem}.{number + 1}", flags), number)
    os.chdir(without_drives(folder))
    name = program.rpartition("\\")[2][:-4].lower()
    env, words = _variables(rest[: rest.index("")]), rest[rest.index("") + 1 :]
    is_compiler = name.rpartition("-")[2] in _COMPILERS
    words = for_compiler(_expanded(words)) if is_compiler else list(map(for_program, words))
    if name in _MSVC:
        from . import msvc

        return msvc.main(name, words, env)
    if name in ("cargo", "rustc") or any(word == "-v" or word.startswith("-print-prog-name") for word in words):
        return _for_windows([name, *words], env)
    if sum(map(len, words)) > 60_000:
        from .compiler import within_limits

        words = within_limits([name, *words], f"{stem}.arguments")[1:]
    return os.execvpe(name, [name, *words], env)


if __name__ == "__main__":
    sys.path.insert(0, "/usr/lib/truewheel")
    sys.exit(__import__("guest.wrapper.bridge", fromlist=["main"]).main(sys.argv[1]))
