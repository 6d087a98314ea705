"""Text that came from a project."""

import re

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ufffe\uffff]")


def clean(text: str) -> str:
    """As plain text, fit for a terminal, JSON and XML."""
    return _CONTROL.sub("", text.encode(errors="replace").decode())
