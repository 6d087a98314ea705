"""The variables of this machine that `environment-pass` hands to a job, and how well each value is guarded."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from truewheel.errors import SettingsError
from truewheel.redaction import is_words, keep_assignment, keep_secret, keep_word
from truewheel.settings.private import SECRET_NAME, secret_addresses

# No record holds any passed value beside its name. A private one is hidden wherever it stands as a word, and a secret
# also stops a release whose files hold it. To hide a common one, such as `1`, would ruin a log.
Secrecy = Literal["common", "private", "secret"]

_SHORTEST_SECRET, _SHORTEST_PRIVATE = 4, 6
_SWITCH = re.compile(r"true|false|none|null|auto|(en|dis)abled?|default|always|never", re.IGNORECASE)
_VERSION = re.compile(r"v?\d{1,8}(\.\d{1,14}){1,3}([-._]?(a|b|rc|alpha|beta|post|dev)\.?\d*)*(\+[a-z0-9.]+)?")
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\w[\w+/=.-]{11,}", re.ASCII)
# These look like tokens, and are meant to be built in.
_PUBLIC_NAME = re.compile(
    r"(^|_)(SHA\d*|COMMIT|REV(ISION)?|HASH|VERSION|REF|TAG|BRANCH|ID|DATE|TARGET|ARCHS?|PLATFORM|REPOSITORY)(_|$)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Passed:
    name: str
    value: str = field(repr=False)
    secrecy: Secrecy

    def is_in(self, content: bytes) -> bool:
        """Of several lines, only those count that are not the same in every key."""
        tokens = filter(_is_token, map(str.strip, self.value.splitlines()))
        whole = [self.value.strip(), json.dumps(self.value.strip())[1:-1]]
        parts = [part for it in {*whole, *tokens, *secret_addresses(self.value)} if (part := it.encode()) in content]
        # A short one occurs by chance in any large file, so it counts only as a string of its own.
        alone = rb"""(?:^|[\0\s"'=])%s(?:$|[\0\s"'])"""
        return any(len(it) >= _SHORTEST_PRIVATE or re.search(alone % re.escape(it), content) for it in parts)


def take_variables(names: Iterable[str], variables: Mapping[str, str], known: str = "") -> tuple[Passed, ...]:
    """Those that are set. `known` is text that the records hold in any case, such as the job's name."""
    found = {name: variables[name] for name in names if name in variables and name.isascii() and name.isidentifier()}
    for name, value in found.items():
        if re.search("[\ud800-\udfff]", value):
            raise SettingsError(f"'environment-pass' names {name}, whose value is not UTF-8 text")
    taken = tuple(Passed(name, value, _secrecy(name, value.strip(), known)) for name, value in found.items())
    guard_passed(taken)
    return taken


def _secrecy(name: str, value: str, known: str) -> Secrecy:
    if len(value) < _SHORTEST_SECRET or _SWITCH.fullmatch(value) or _VERSION.fullmatch(value) or value in known:
        return "common"
    if SECRET_NAME.search(name) or secret_addresses(value) or "PRIVATE KEY-----" in value:
        return "secret"
    if _is_token(value) and not _PUBLIC_NAME.search(name):
        return "secret"
    # The reports lie in a folder of this machine, and must be able to name it.
    is_folder = os.path.isabs(value) and os.path.isdir(value)
    return "common" if len(value) < _SHORTEST_PRIVATE or is_folder else "private"


def _is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text)) and not all(map(is_words, text.split("/")))


def guard_passed(passed: Iterable[Passed]) -> None:
    """From now on no output, log or report of this process holds them."""
    for it in passed:
        keep_assignment(it.name, it.value)
        if it.secrecy != "common":
            keep_word(it.value)
        if it.secrecy == "secret":
            keep_secret(it.value)


def values_of(passed: Iterable[Passed]) -> dict[str, str]:
    return {it.name: it.value for it in passed}
