"""Splitting a shell script into simple commands, and expanding their words."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from truewheel.migrate.unknown import is_known, unknown

_OPERATOR = re.compile(r"&&|\|\||;;|[;|&()\n]")
_REDIRECTION = re.compile(r"(\d?)(>&\d|&?>>?|<<<|<<-?|<)[ \t]*")
_BLANK = re.compile(r"(?:[ \t]|\\\n)+|#.*")
_PARAMETER = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*#?])|\{([^{}]*)\})")


@dataclass
class Simple:
    """As it was typed."""

    words: list[str] = field(default_factory=list)
    # The file that takes its output, and the word that is its input.
    target: str = ""
    feed: str = ""
    # The operator after it.
    end: str = "\n"


def from_powershell(script: str) -> str:
    """What workflows commonly say in PowerShell, as a POSIX shell would say it."""
    script = script.replace("\\", "\\\\").replace("`\n", "\\\n")
    script = re.sub(r"(?im)^\s*\$env:(\w+)\s*=\s*", r"export \1=", script)
    script = re.sub(r"(?i)\$\{?env:(\w+)\}?", r"${\1}", script)
    script = re.sub(r"(?i)\|\s*(?:Out-File|Add-Content)\b.*?(\$\{\w+\}).*", r">> \1", script)
    script = re.sub(r"(?i)Add-Content\s+(?:-Path\s+)?(\S+)\s+(?:-Value\s+)?(.*)", r"echo \2 >> \1", script)
    script = re.sub(r"""(?im)^\s*(?:Write-Output\s+|(?=["']))""", "echo ", script)
    # Its own conditions are not evaluated, so all that follows one is in doubt.
    return re.sub(r"(?im)^\s*(?:if|switch|foreach)\s*\(", "if PowerShell; then\n(", script)


def split(script: str) -> Iterator[Simple]:
    at, command = 0, Simple()
    line: list[Simple] = []
    documents: list[tuple[Simple, str]] = []
    script += "\n"
    while at < len(script):
        in_test = "[[" in command.words and "]]" not in command.words
        if match := _BLANK.match(script, at):
            at = match.end()
        elif not in_test and (match := _REDIRECTION.match(script, at)):
            at = match.end() if match[2].startswith(">&") else _end_of_word(script, match.end())
            word = script[match.end() : at]
            if match[2] in ("<<", "<<-"):
                documents.append((command, word))
            elif match[2].startswith("<"):
                command.feed = word if match[2] == "<<<" else unknown(f"the file {word}")
            elif match[1] != "2":
                command.target = word
        elif match := _OPERATOR.match(script, at):
            at = match.end()
            if in_test and match[0] != "\n":
                command.words.append(match[0])
                continue
            command.end = match[0]
            line.append(command)
            command = Simple()
            if match[0] == "\n":
                for reader, word in documents:
                    at, reader.feed = _document(script, at, word)
                yield from line
                line, documents = [], []
        else:
            end = max(_end_of_word(script, at), at + 1)
            command.words.append(script[at:end])
            at = end
    yield from (*line, command)


def _document(script: str, at: int, word: str) -> tuple[int, str]:
    """Where a here-document ends, and its text as one word."""
    name = word.strip("'\"\\")
    last = re.compile(rf"^\s*{re.escape(name)}$", re.MULTILINE).search(script, at)
    text = script[at : last.start() if last else None].removesuffix("\n")
    escaped = re.sub(r'(")' if name == word else r'(["$`\\])', r"\\\1", text)
    return last.end() if last else len(script), f'"{escaped}"'


def _end_of_word(script: str, at: int) -> int:
    while at < len(script) and script[at] not in " \t\n;|&()<>":
        at = _skip(script, at)
    return at


def _skip(text: str, at: int, *, quoted: bool = False) -> int:
    """Past one character, or past all that it opens."""
    if text[at] == "\\":
        return at + 2
    if text[at] == "`" or (text[at] == "'" and not quoted):
        return text.find(text[at], at + 1) + 1 or len(text)
    closers = {"$(": ")", "${": "}", '"': '"', **({} if quoted else {"(": ")"})}
    if not (opener := next((it for it in closers if text.startswith(it, at)), "")):
        return at + 1
    at += len(opener)
    while at < len(text) and text[at] != closers[opener]:
        at = _skip(text, at, quoted=opener == '"')
    return at + 1


def expand(word: str, variable: Callable[[str], str | None], output: Callable[[str], str]) -> list[str]:
    """The fields that a word becomes. `variable` gives None for one that is not set."""
    fields: list[str | None] = [None]
    at, quoted = 0, False
    while at < len(word):
        end, splits = at + 1, False
        if word[at] == '"':
            text, quoted = "", not quoted
        elif word[at] == "\\" and (not quoted or word[at + 1 : at + 2] in '"$`\\\n'):
            end, text = at + 2, word[at + 1 : at + 2].strip("\n")
        elif word[at] == "'" and not quoted:
            text = word[at + 1 : (end := _skip(word, at)) - 1]
        elif word.startswith(("$(", "`"), at):
            end, splits = _skip(word, at), not quoted
            text = output(word[at + (1 if word[at] == "`" else 2) : end - 1]).rstrip("\n")
        elif match := _PARAMETER.match(word, at):
            end, splits, text = match.end(), not quoted, _parameter(match[1] or match[2], variable, output)
        else:
            text = word[at]
        for number, piece in enumerate(re.split(r"\s+", text) if splits else [text]):
            if number:
                fields.append(None)
            if piece or not splits:
                fields[-1] = (fields[-1] or "") + piece
        at = end
    return [it for it in fields if it is not None]


def _parameter(text: str, variable: Callable[[str], str | None], output: Callable[[str], str]) -> str:
    match = re.fullmatch(r"([A-Za-z_]\w*)(?:(:?-)(.*)|(//?)([^/*?\[$]+)/?([^$]*))?", text, re.DOTALL)
    if not match:
        return unknown(f"${{{text}}}")
    value = variable(match[1])
    if match[2] and (value is None or (not value and match[2] == ":-")):
        return " ".join(expand(match[3], variable, output))
    if value is None:
        return unknown(f"${match[1]}")
    if match[4]:
        return value.replace(match[5], match[6], -1 if match[4] == "//" else 1) if is_known(value) else value
    return value
