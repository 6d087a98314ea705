"""The errors that a person can act on, and the exit status of each."""

import errno
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from truewheel.redaction import hide_values, redact

if TYPE_CHECKING:
    from truewheel.api.results import BuildResult

MAKE_ROOM = "the disk is full; `truewheel cache prune --all` empties the store, and TRUEWHEEL_CACHE moves it"


class TruewheelError(Exception):
    """The base of all of truewheel's errors. It has a `message`, and may have a `hint` and an `excerpt` of a log."""

    exit_status = 1
    # On an error that `truewheel.build` raises: all that was done until then.
    result: "BuildResult"

    def __init__(self, message: str, *, hint: str = "", excerpt: str = "") -> None:
        self.message, self.hint, self.excerpt = (redact(hide_values(it)) for it in (message, hint, excerpt))
        super().__init__(self.message)


class JobError(TruewheelError):
    """The project did not build, or its wheel did not pass."""

    # A hint for something else that went wrong, which may or may not be the cause.
    guess = ""


class SettingsError(TruewheelError):
    """An option or a setting is wrong."""

    exit_status = 2


class LockError(SettingsError):
    """A lock is unreadable or stale, or disagrees with what was downloaded."""


class StaleLock(LockError):
    """A lock does not pin something that a job needs."""


class MachineError(TruewheelError):
    """The machine or the network lacks something."""

    exit_status = 3


class Interrupted(TruewheelError):
    """A signal stopped the work."""

    exit_status = 130

    def __init__(self, message: str = "interrupted", *, hint: str = "", excerpt: str = "") -> None:
        super().__init__(message, hint=hint, excerpt=excerpt)


def explained(error: Exception) -> TruewheelError:
    """Any exception as one that a person can act on, without a traceback."""
    if isinstance(error, TruewheelError):
        return error
    if isinstance(error, OSError):
        hint = MAKE_ROOM if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        return MachineError(f"{error.filename}: {error.strerror}" if error.filename else str(error), hint=hint)
    where = traceback.extract_tb(error.__traceback__)[-1]
    hint = f"this is a fault in truewheel, at {where.filename}:{where.lineno}; please report it"
    return TruewheelError(f"{type(error).__name__}: {error}", hint=hint)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A hint for a name that is not among the valid ones."""
    names = list(valid)
    nearest = get_close_matches(name.lower(), names, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"valid names: {', '.join(names)}"
