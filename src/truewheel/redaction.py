"""Hiding the passwords and tokens that addresses hold, in their user part, path or query."""

import os
import re
from functools import cache
from urllib.parse import unquote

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


def keep_private(address: str) -> None:
    """From now on `redact` hides the whole path of each address on this host, and this one's password anywhere."""
    _private.add(address)


def keep_secret(value: str) -> None:
    """From now on `redact` hides each line of this text anywhere, unless it is short enough to occur by chance."""
    global _values
    lines = {line for line in value.splitlines() if len(line.strip()) >= _SHORTEST_SECRET}
    _values = sorted({*_values, *lines}, key=len, reverse=True)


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
