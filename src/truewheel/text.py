"""Text that came from a project."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ufffe\uffff]")


def first_of(lines: Sequence[str], most: int, noun: str = "") -> list[str]:
    """And then a line that counts the rest."""
    return [*lines[:most], f"... and {len(lines) - most} more {noun}".rstrip()] if len(lines) > most else list(lines)


def clean(text: str) -> str:
    """As plain text, fit for a terminal, JSON and XML."""
    return _CONTROL.sub("", text.encode(errors="replace").decode())
