"""Telling whether a secret has changed, without letting a copy of the store be used to guess it."""

import hmac
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from truewheel.files import replacing


def fingerprint(value: str) -> str:
    # Stores travel in the caches of CI services, so the key lies elsewhere.
    key = _key(platformdirs.user_state_path("truewheel") / "key")
    return hmac.new(key, value.encode(), "sha256").hexdigest()


@cache
def _key(file: Path) -> bytes:
    """A key that cannot be kept only makes the next run build again."""
    with suppress(OSError):
        if kept := file.read_bytes():
            return kept
    key = os.urandom(32)
    with suppress(OSError), replacing(file) as partial:
        partial.touch(0o600)
        partial.write_bytes(key)
    return key
