"""How patient every download is."""

import os
import re

from truewheel.errors import SettingsError

ATTEMPTS = 3


def seconds_of_silence() -> int:
    """After which an attempt is given up."""
    text = os.environ.get("TRUEWHEEL_HTTP_TIMEOUT") or "30"
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise SettingsError(f"TRUEWHEEL_HTTP_TIMEOUT must be a whole number of seconds, not '{text}'")
    return int(text)


def redact(text: str) -> str:
    """Of passwords, and of conda's tokens."""
    return re.sub(r"/t/[^/\s]+/", "/t/***/", re.sub(r"://[^/\s]+@", "://***@", text)).strip()
