"""Text that came from a project."""

import re
from collections.abc import Sequence
from typing import Any

from truewheel.redaction import hide_values, redact

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ufffe\uffff]")


def first_of(lines: Sequence[str], most: int) -> list[str]:
    """And then a line that counts the rest."""
    return [*lines[:most], f"... and {len(lines) - most} more"] if len(lines) > most else list(lines)


def clean(text: str) -> str:
    """As plain text, fit for a terminal, JSON and XML, and without secrets."""
    return redact(hide_values(_CONTROL.sub("", text.encode(errors="replace").decode())))


def clean_all(data: Any) -> Any:
    """Each text in plain data."""
    if isinstance(data, dict):
        return {key: clean_all(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(clean_all, data))
    return clean(data) if isinstance(data, str) else data
