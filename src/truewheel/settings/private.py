"""What reports and releases must not hold of the settings, and how a rebuild gets it back.

That is the value of each variable that no committed file gives, and any text with a secret in an address.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec

from truewheel.redaction import keep_private, keep_secret, redact
from truewheel.settings.kinds import ENVIRONMENT
from truewheel.settings.model import KEYS, Settings, as_table

SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|PRIVATE|(^|_)(API_?KEY|KEY|PASS|PAT|AUTH)(_|$)", re.IGNORECASE)
_ADDRESS = re.compile(r"""\w+://[^\s"'`\\]+""")
# Unlike `redact`, which hides whatever might be a secret, these find only what surely is one.
_CREDENTIALS = re.compile(
    r"""://[^/:@]*:[^/@${][^/@]*@                                    # A password, unless it refers to a variable.
    | https?://[\w-]{12,}@                                           # A token in place of a user.
    | [?&](?i:\w*(?:token|key|secret|password|sig|signature))=[^&${]
    | /(?!(?:[A-Z]?[a-z]+(?![a-z])|[-_]\d{0,6}(?!\d))+/)             # A token in the path of an index: not words,
      [\w-]{12,}/(?:[^?]*/)?simple(?![\w.-])                         # and long.
    """,
    re.VERBOSE,
)


class Withheld(msgspec.Struct, frozen=True):
    # The variable from which a rebuild takes it.
    name: str
    sha256: str
    # The setting, and then the keys and indexes that lead to the text.
    place: tuple[str | int, ...]
    # The shell's quote around a variable's value.
    quote: str = ""


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def _unquoted(word: str) -> tuple[str, str]:
    match = re.fullmatch(r"""(["'])(.*)\1""", word, re.DOTALL)
    return (match[1], match[2]) if match else ("", word)


def private_values(settings: Settings, private: Collection[str]) -> list[tuple[str, str]]:
    """`private` names the variables that no committed file gives."""
    assignments = (*settings.environment, *settings.test_environment)
    return [(name, _unquoted(word)[1]) for name, word in assignments if name in private]


def guard_secrets(settings: Settings, private: Collection[str]) -> None:
    """From now on no output, log or report of this process holds them, even outside an address."""
    for name, value in private_values(settings, private):
        if SECRET_NAME.search(name):
            keep_secret(value)
    for address in secret_addresses(as_table(settings)):
        keep_private(address)


def secret_addresses(data: object) -> list[str]:
    """In any text of plain data."""
    return [address for text in _texts(data) for address in _ADDRESS.findall(text) if _CREDENTIALS.search(address)]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def recorded(settings: Settings, private: Collection[str]) -> tuple[dict[str, Any], list[Withheld]]:
    """The settings as a table that may be published, and what that leaves out."""
    withheld = []

    def record(value: Any, place: tuple[str | int, ...]) -> Any:
        if len(place) == 2 and KEYS[str(place[0])].kind is ENVIRONMENT:
            name, word = value
            if name not in private and redact(word) == word:
                return [name, word]
            quote, text = _unquoted(word)
            withheld.append(Withheld(name, text_hash(text), (*place, 1), quote))
            return [name, f"sha256:{text_hash(text)}"]
        if isinstance(value, dict):
            return {key: record(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [record(item, (*place, index)) for index, item in enumerate(value)]
        if isinstance(value, str) and redact(value) != value:
            name = re.sub(r"\W", "_", f"TRUEWHEEL_{place[0]}").upper()
            withheld.append(Withheld(name, text_hash(value), place))
            return redact(value)
        return value

    return record(as_table(settings), ()), withheld


def restored(table: Mapping[str, Any], values: Mapping[Withheld, str]) -> dict[str, Any]:
    """Raises LookupError or TypeError for a place that the table lacks."""
    whole: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(table))
    for withheld, text in values.items():
        holder: Any = whole
        for step in withheld.place[:-1]:
            holder = holder[step]
        holder[withheld.place[-1]] = f"{withheld.quote}{text}{withheld.quote}"
    return whole
