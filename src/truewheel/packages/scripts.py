"""The commands that a shell is certain to run, as far as its text tells."""

import re
import shlex
from collections.abc import Iterator, Sequence

from truewheel.packages import managers

_WORD = r"""(?:'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\\.|[^\s;|&()<>'"`\\])+"""
_TOKEN = re.compile(
    rf"[ \t\r]+|\\\r?\n|#.*|(?!\d*<<)\d*(?:&>>?|[<>]+&?)[ \t]*{_WORD}"
    rf"|(?P<end>(?:&&|\|\|?)\s*|[;&\n]|\Z)|(?P<word>{_WORD})|(?P<other>[\s\S])"
)
# From any of these on, only running the script would tell.
_BRANCHES = {"if", "case", "for", "while", "until", "select", "function", "{", "exit", "return", "exec", "eval"}
_ALWAYS_SUCCEED = {"cd", "echo", "export", "set", "true"}
_EXPANDS = re.compile(r"[$`{*?[~]")
_PREFIX = re.compile(r"\w+=.*|sudo|env|time|-[EHn]", re.DOTALL)
_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|\.|python[\d.]*|perl")


def certain_commands(text: str) -> Iterator[list[str | None]]:
    """The words of each, without `sudo` and assignments. A word that the shell would expand is None."""
    words: list[str] = []
    is_certain = True
    for token in _TOKEN.finditer(text):
        if token["other"] or (not words and token["word"] in _BRANCHES):
            return
        if token["word"]:
            words.append(token["word"])
        elif (end := token["end"]) is not None:
            argv = _plain(words)
            if argv and is_certain:
                yield argv
            words, end = [], end.strip()
            is_certain = is_certain and _succeeds(argv) if end == "&&" else not end.startswith("|")


def _plain(words: Sequence[str]) -> list[str | None]:
    start = next((place for place, word in enumerate(words) if not _PREFIX.fullmatch(word)), len(words))
    words = [word if place > start else word.removeprefix("/usr/bin/") for place, word in enumerate(words)][start:]
    return [None if _EXPANDS.search(word) else "".join(shlex.split(word)) for word in words]


def _succeeds(argv: Sequence[str | None]) -> bool:
    """Or else it ends the job."""
    if not argv or argv[0] in _ALWAYS_SUCCEED or {"pip", "install"} <= set(argv):
        return True
    return managers.parse([word or "" for word in argv]).action in ("install", "nothing")


def script_of(argv: Sequence[str | None]) -> str:
    """The file that a command runs, if it names one."""
    program, *rest = argv
    if not program or not _INTERPRETER.fullmatch(program):
        return program if program and "/" in program else ""
    for word in rest:
        if not word or not re.fullmatch(r"-[euvxBIl]+", word):
            return "" if not word or word.startswith("-") else word
    return ""
