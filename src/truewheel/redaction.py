"""Hiding the values of variables, and the passwords and tokens in an address's user part, path or query."""

import json
import os
import re
from functools import cache
from urllib.parse import quote, unquote

HIDDEN = "***"

_ADDRESS = re.compile(
    r"""(?<=\w://)
    (?P<user> [^\s/"]*@ | [^\s/:@"\[]*:(?!\d*(?:[/?\#\s]|$))[^\s"]*@ )?  # A password may hold an unescaped slash.
    (?P<host> [\w.:\[\]%*${}-]+ )
    (?P<path> /[^\s?\#"'`<>\\\x1b]* )?
    (?P<query> \?[^\s\#"'`<>\\\x1b]+ )?
    (?<![.,:;)])""",
    re.VERBOSE,
)
_VARIABLE = re.compile(r"(PIP|UV|TWINE|TRUEWHEEL)_.*|.*_proxy", re.IGNORECASE)
# Words of the protocols of indexes and channels. Any other segment of such a path may be a token, whatever its form.
_INDEX_WORD = re.compile(r"\+?simple|legacy|pypi|conda-forge|t")
_PUBLIC = re.compile(rf"|{_INDEX_WORD.pattern}|noarch|linux-\w+|repodata[\w.]*|.*\d.*\.(whl|tar\.gz|zip|conda|bz2)")
# What the paths of manuals and repositories are made of: words and short numbers.
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{1,15}(?![a-z])|v?\d{1,6}(?![\dA-Za-z])|[-_.~+@])*")
_SHORTEST_SECRET = 8

_private: set[str] = set()
_values: list[str] = []
# Each with the texts of which a match has one, since those are much quicker to seek.
_passed: dict[re.Pattern[str], list[str]] = {}


def keep_private(address: str) -> None:
    """From now on `redact` hides the whole path of each address on this host, and this one's password anywhere."""
    _private.add(address)


def keep_secret(value: str) -> None:
    """From now on `redact` hides each line of this text anywhere, unless it is short enough to occur by chance."""
    global _values
    _values = sorted({*_values, *_spellings(value, _SHORTEST_SECRET)}, key=len, reverse=True)


def keep_word(value: str) -> None:
    """From now on `hide_values` hides this text where it is neither part of a longer word nor of a wheel's name."""
    spellings = {value.strip(), *_spellings(value, _SHORTEST_SECRET)}
    _keep_pattern("", spellings, r"(?![\w.+!-]{0,200}\.(?:whl|tar\.gz))")


def keep_assignment(name: str, value: str) -> None:
    """From now on `hide_values` hides this text after the name, as `env`, `set -x` and Python print a variable."""
    if spellings := _spellings(value.strip().partition("\n")[0], 1):
        _keep_pattern(rf"""{name}(?:=|["']: )["']?""", spellings, r"(?![.+-]?\w)")


def _keep_pattern(before: str, spellings: set[str], after: str) -> None:
    global _passed
    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    # The code of a colour ends in a letter.
    pattern = rf"(?:(?<![A-Za-z0-9])|(?<=[\[;\d]m)|(?<=-D))({before})(?:{choices})(?![A-Za-z0-9]){after}"
    _passed = _passed | {re.compile(pattern): sorted(spellings)}


def _spellings(value: str, shortest: int) -> set[str]:
    """Of each line, as it is and as programs escape it."""
    lines = (line for line in map(str.strip, value.splitlines()) if len(line) >= shortest)
    return {
        spelling
        for it in lines
        for spelling in (
            *(it, repr(it)[1:-1], json.dumps(it)[1:-1], quote(it, safe="", errors="surrogateescape")),
            *(it.replace("'", "'\\''"), it.replace("'", "'\"'\"'"), re.sub(r'[\\"$`]', r"\\\g<0>", it)),
        )
    }


def hide_values(text: str) -> str:
    """For text that is shown or recorded. Unlike `redact`, it also hides passed values that are no secrets."""
    for secret in _values:
        text = text.replace(secret, HIDDEN)
    for pattern, spellings in _passed.items():
        if any(it in text for it in spellings):
            text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def unfinished_value(text: bytes) -> int:
    """The length of its longest end with which a value begins that `hide_values` would hide."""
    values = [os.fsencode(it) for spellings in (_values, *_passed.values()) for it in spellings]
    return max((size for it in values for size in range(1, len(it)) if text.endswith(it[:size])), default=0)


def is_words(text: str) -> bool:
    return bool(_WORDS.fullmatch(text))


def redact(text: str) -> str:
    """Without the user part and query of any address, and without the segments of its path that may be tokens.

    The addresses in pip's, uv's, twine's and truewheel's variables, and those of proxies, count as private.
    """
    hosts, secrets = _secrets(frozenset(_private | _in_variables()) if "/" in text or "@" in text else frozenset())
    if "://" in text:
        text = _ADDRESS.sub(lambda match: _hide(match, hosts), text)
    for secret in (*_values, *secrets):
        text = text.replace(secret, HIDDEN)
    return text


def _hide(address: re.Match[str], private_hosts: frozenset[str]) -> str:
    segments = (address["path"] or "").split("/")
    is_private = _hostname(address) in private_hosts or address["user"] or any(map(_INDEX_WORD.fullmatch, segments))
    shown = (it if _PUBLIC.fullmatch(it) or (not is_private and _WORDS.fullmatch(it)) else HIDDEN for it in segments)
    user, query = f"{HIDDEN}@" if address["user"] else "", f"?{HIDDEN}" if address["query"] else ""
    return f"{user}{address['host']}{'/'.join(shown)}{query}"


def _hostname(address: re.Match[str]) -> str:
    return re.sub(r":\d*$", "", address["host"].lower())


def _in_variables() -> set[str]:
    return {word for name in os.environ if _VARIABLE.fullmatch(name) for word in os.environ[name].split()}


@cache
def _secrets(private: frozenset[str]) -> tuple[frozenset[str], list[str]]:
    """Their hosts, and what a program might print of them outside a whole address, longest first."""
    hosts, secrets = set(), set()
    for text in private:
        # A proxy may be given without a scheme.
        for address in _ADDRESS.finditer(f"http://{text}" if "@" in text and "://" not in text else text):
            hosts.add(_hostname(address))
            user, _, password = (address["user"] or "").removesuffix("@").partition(":")
            segments = (address["path"] or "").split("/")
            secrets |= {password or user, (address["query"] or "")[1:]}
            secrets |= {it for it in segments if not _WORDS.fullmatch(it) and not _PUBLIC.fullmatch(it)}
    spellings = {form for secret in secrets for form in (secret, unquote(secret)) if len(form) >= _SHORTEST_SECRET}
    return frozenset(hosts), sorted(spellings, key=len, reverse=True)
