"""GitHub's `${{ }}` expressions. What depends on an unknown value is unknown, unless the rest decides it."""

import json
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from truewheel.migrate.documents import text_of
from truewheel.migrate.unknown import equal, is_known, known_parts, unknown, unknowns

_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d+(?:\.\d+)?(?![\w-])|\w[\w-]*|[=!<>]=|&&|\|\||\S")
_LITERALS = {"true": True, "false": False, "null": None}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Weakest first.
_LEVELS = (("||",), ("&&",), ("==", "!="), tuple(_ORDERS))
# Workflows compare these with a name to keep forks from publishing. The release is not made in a fork.
_OWN = (unknown("github.repository"), unknown("github.repository_owner"))


class Partial(dict[str, Any]):
    """A context whose other members exist, but are not known."""

    def __init__(self, name: str, known: Mapping[str, Any] | None = None) -> None:
        super().__init__(known or {})
        self.name = name


class _Filtered(list[Any]):
    """What `.*` gives. A member of it is that member of each item."""


def evaluate(value: Any, contexts: Mapping[str, Any]) -> Any:
    """Of any part of a workflow. Text that is one expression becomes a value of any type."""
    if isinstance(value, dict):
        return {key: evaluate(item, contexts) for key, item in value.items()}
    if isinstance(value, list):
        return [evaluate(item, contexts) for item in value]
    if not isinstance(value, str):
        return value
    if (first := _EXPRESSION.match(value.strip())) and first[0] == value.strip():
        return _value(first[1], contexts)
    return _EXPRESSION.sub(lambda match: text_of(_value(match[1], contexts)), value)


def condition(value: Any, contexts: Mapping[str, Any]) -> Any:
    """The value of an `if`, which needs no braces."""
    if isinstance(value, str) and not _EXPRESSION.search(value):
        return _value(value, contexts) if value.strip() else True
    return True if value is None else evaluate(value, contexts)


def truth(value: Any) -> bool | None:
    if not is_known(value):
        return True if any(known_parts(value)) else None
    return isinstance(value, list | dict) or bool(value)


def _value(text: str, contexts: Mapping[str, Any]) -> Any:
    parser = _Parser(text, contexts)
    try:
        value = parser.binary()
        parser.expect("")
    except (ValueError, TypeError, LookupError, RecursionError):
        return unknown(" ".join(text.split()))
    return value


class _Parser:
    def __init__(self, text: str, contexts: Mapping[str, Any]) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self._contexts = contexts

    def _accept(self, *tokens: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in tokens else ""

    def expect(self, token: str) -> None:
        if self._tokens.pop() != token:
            raise ValueError(token)

    def binary(self, level: int = 0) -> Any:
        if level == len(_LEVELS):
            return self._unary()
        value = self.binary(level + 1)
        while sign := self._accept(*_LEVELS[level]):
            value = _apply(sign, value, self.binary(level + 1))
        return value

    def _unary(self) -> Any:
        if self._accept("!"):
            value = self._unary()
            return value if truth(value) is None else not truth(value)
        value = self._primary()
        while sign := self._accept(".", "["):
            key = self._tokens.pop() if sign == "." else self._accept("*") or self.binary()
            if sign == "[":
                self.expect("]")
            value = _member(value, key)
        return value

    def _primary(self) -> Any:
        token = self._tokens.pop()
        if token == "(":
            value = self.binary()
            self.expect(")")
            return value
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if re.fullmatch(r"-?[\d.]+", token):
            return float(token)
        if self._accept("("):
            arguments = []
            while not self._accept(")"):
                arguments.append(self.binary())
                self._accept(",")
            return _FUNCTIONS[token.lower()](*arguments)
        return _LITERALS[token] if token in _LITERALS else self._contexts[token.lower()]


def _member(value: Any, key: Any) -> Any:
    if not is_known(value) or not is_known(key):
        return _doubt(value, key)
    if isinstance(value, _Filtered):
        return _Filtered(found for item in value if (found := _member(item, key)) is not None)
    if key == "*":
        return _Filtered(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
    if isinstance(value, list):
        return value[int(key)] if isinstance(key, float | int) and 0 <= key < len(value) else None
    if not isinstance(value, dict):
        return None
    absent = unknown(f"{value.name}.{key}") if isinstance(value, Partial) else None
    return next((item for name, item in value.items() if text_of(name).lower() == text_of(key).lower()), absent)


def _doubt(*values: Any) -> str:
    """What comes of a secret, such as whether it is set, is not that secret."""
    name = next(name for value in values for name in unknowns(value))
    return unknown(f"the value of {name}" if name.startswith("secrets.") else name)


def _apply(sign: str, left: Any, right: Any) -> Any:
    if sign in ("&&", "||"):
        decisive = sign == "||"
        if truth(left) is None:
            return right if right is decisive or (not decisive and truth(right) is False) else left
        return left if truth(left) is decisive else right
    if sign in ("==", "!="):
        same = _same(left, right)
        return _doubt(left, right) if same is None else same == (sign == "==")
    if not is_known(left) or not is_known(right):
        return _doubt(left, right)
    if isinstance(left, str) and isinstance(right, str):
        return _ORDERS[sign](left.lower(), right.lower())
    return _ORDERS[sign](_number(left), _number(right))


def _same(left: Any, right: Any) -> bool | None:
    if left in _OWN or right in _OWN:
        return True
    if isinstance(left, str) and isinstance(right, str):
        return equal(left.lower(), right.lower())
    return _number(left) == _number(right) if is_known(left) and is_known(right) else None


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, list | dict) else float(value or 0)
    except ValueError:
        return math.nan


def _contains(whole: Any, part: Any) -> Any:
    if isinstance(whole, list):
        found = [_same(item, part) for item in whole]
        return any(found) or (_doubt(part, *whole) if None in found else False)
    if is_known(part) and any(text_of(part).lower() in it for it in known_parts(text_of(whole).lower())):
        return True
    return False if is_known(whole) and is_known(part) else _doubt(whole, part)


def _at_end(end: int, test: Callable[[str, str], bool]) -> Callable[[Any, Any], Any]:
    def function(whole: Any, part: Any) -> Any:
        known, sought = known_parts(text_of(whole).lower())[end], text_of(part).lower()
        if not is_known(part) or (not is_known(whole) and test(sought, known) and sought != known):
            return _doubt(whole, part)
        return test(known, sought)

    return function


def _format(form: Any, *values: Any) -> str:
    return re.sub(r"\{\{|\}\}|\{(\d+)\}", lambda it: text_of(values[int(it[1])]) if it[1] else it[0][0], text_of(form))


def _from_json(text: Any) -> Any:
    try:
        return json.loads(text_of(text))
    except ValueError:
        if is_known(text):
            raise
        return _doubt(text)


def _case(*values: Any) -> Any:
    for test, value in zip(values[:-1:2], values[1::2], strict=True):
        if truth(test) is not False:
            return value if truth(test) else _doubt(test)
    return values[-1]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": _contains,
    "startswith": _at_end(0, str.startswith),
    "endswith": _at_end(-1, str.endswith),
    "format": _format,
    "join": lambda values, by=",": text_of(by).join(map(text_of, values)) if isinstance(values, list) else values,
    "tojson": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "fromjson": _from_json,
    "case": _case,
    # The release is read as one in which nothing fails.
    "success": lambda: True,
    "always": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
}
