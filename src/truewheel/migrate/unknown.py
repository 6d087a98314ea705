"""Values that only a running pipeline has.

Each is a mark within text, so that it survives expressions, variables and the shell's quoting. A secret is one too.
"""

import re

_MARK = re.compile("\ue000([0-9a-f]*)\ue001")
SECRETS = "secrets."


def unknown(what: str) -> str:
    return f"\ue000{what.encode(errors='replace').hex()}\ue001"


def unknowns(value: object) -> list[str]:
    return [_name(mark) for mark in _MARK.finditer(value)] if isinstance(value, str) else []


def is_known(value: object) -> bool:
    return not unknowns(value)


def known_parts(text: str) -> list[str]:
    """What stands before, between and after the marks."""
    return _MARK.split(text)[::2]


def shown(text: str) -> str:
    return _MARK.sub(lambda mark: f"<{_name(mark)}>", text)


def cannot_know(value: str) -> str:
    return f"only a running pipeline knows {', '.join(dict.fromkeys(unknowns(value)))}"


def secrets_in(text: str) -> list[str]:
    return [name.removeprefix(SECRETS) for name in unknowns(text) if name.startswith(SECRETS)]


def naming_secrets(text: str, form: str) -> str:
    """With each secret's name in its place, in a form such as `${{{}}}`."""
    return _MARK.sub(lambda mark: form.format(*names) if (names := secrets_in(mark[0])) else mark[0], text)


def both(left: bool | None, right: bool | None) -> bool | None:
    """None stands for a truth that is not known."""
    return False if False in (left, right) else left and right


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def either(left: bool | None, right: bool | None) -> bool | None:
    return negated(both(negated(left), negated(right)))


def equal(left: str, right: str) -> bool | None:
    if is_known(left) and is_known(right):
        return left == right
    if not is_known(left) and not is_known(right):
        return None
    partial, whole = (right, left) if is_known(left) else (left, right)
    return None if re.fullmatch(".*".join(map(re.escape, known_parts(partial))), whole, re.DOTALL) else False


def _name(mark: re.Match[str]) -> str:
    return bytes.fromhex(mark[1]).decode(errors="replace")
