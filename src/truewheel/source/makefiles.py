"""Which of a project's files its makefiles make from which others, as far as their text tells."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import filter as matching
from pathlib import Path

_NAMES = ("/Makefile", "/makefile", "/GNUmakefile", ".mk")
_ASSIGNMENT = re.compile(r"(?m)^(?:export +|override +)*([\w.-]+)[ \t]*(?::*|[?+])=(.*)")
_RULE = re.compile(r"(?m)^(?!\t)([^:=\n]+):+([^=;|\n]*)(?:[;|].*)?$")
_VARIABLE = re.compile(r"\$[({]([\w.-]+)[)}]")
_WORD = re.compile(r"[^\s:,()]+")
_DEEPEST, _LONGEST = 4, 100_000


def rules(files: Collection[str]) -> set[tuple[str, str]]:
    """Pairs of a target and one of its prerequisites, both among `files`, which are whole paths."""
    found: set[tuple[str, str]] = set()
    for makefile in (path for path in files if path.endswith(_NAMES)):
        folder = os.path.dirname(makefile)
        for targets, needs in _rules(Path(makefile).read_text(encoding="utf-8-sig", errors="replace")):
            patterns = [word for word in needs if "%" in word]
            # A rule for any name at all, as in Sphinx's makefile, is for commands and not for files.
            words = (word for word in targets if word != "%" or patterns)
            for target, stem in (it for word in words for it in _targets(folder, word, files)):
                paths = {word: os.path.normpath(os.path.join(folder, word.replace("%", stem))) for word in needs}
                for need in paths.values() if all(paths[word] in files for word in patterns) else ():
                    found.update((target, it) for it in (matching(files, need) if "*" in need else [need]))
    return {(target, need) for target, need in found if need in files and need != target}


def _rules(text: str) -> Iterator[tuple[list[str], list[str]]]:
    """A variable stands for all that is ever assigned to it, and a function for its arguments."""
    text = re.sub(r"#.*", "", text.replace("\\\n", " "))
    variables = {"CURDIR": ".", "srcdir": "."}
    for name, value in _ASSIGNMENT.findall(text):
        variables[name] = f"{variables.get(name, '')} {value}".strip()
    for targets, needs in _RULE.findall(text):
        # In `$(ALL): %.h: %.txt`, the pattern is what counts.
        pattern, is_static, rest = needs.partition(":")
        yield _words(pattern if is_static else targets, variables), _words(rest if is_static else needs, variables)


def _words(text: str, variables: Mapping[str, str]) -> list[str]:
    for _ in range(_DEEPEST):
        text = _VARIABLE.sub(lambda it: variables.get(it[1], "."), text)[:_LONGEST]
    return _WORD.findall(text)


def _targets(folder: str, word: str, files: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each with the part of it that `%` stands for."""
    start, is_pattern, end = (path := os.path.normpath(os.path.join(folder, word))).partition("%")
    if is_pattern:
        yield from (
            (it, it.removeprefix(start).removesuffix(end)) for it in files if it.startswith(start) and it.endswith(end)
        )
    elif path in files:
        yield path, ""
