"""The keys of a matrix that only an exported pipeline reads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truewheel.errors import SettingsError
from truewheel.settings import kinds
from truewheel.settings.layers import parse_value

_EVENTS = ("push", "pull-request", "manual")


@dataclass(frozen=True)
class PipelineKeys:
    triggers: tuple[str, ...] = _EVENTS
    # Globs. Without any, every branch counts.
    branches: tuple[str, ...] = ()
    # Lines of cron.
    schedule: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()


def _schedule(value: str | list[str]) -> tuple[str, ...]:
    lines = tuple(" ".join(line.split()) for line in ([value] if isinstance(value, str) else value) if line.strip())
    for line in lines:
        if not re.fullmatch(r"[\w*,/-]+( [\w*,/-]+){4}", line, re.ASCII):
            raise SettingsError(f"'{line}' is not a line of cron", hint='give five fields, as in "30 2 * * 1"')
    return lines


def _secrets(value: str | list[str]) -> tuple[str, ...]:
    names: tuple[str, ...] = kinds.NAMES.clean(value)
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names):
        # It is not shown, since it may be the secret itself.
        raise SettingsError("one of them is not a variable's name", hint="list only names; the service has the values")
    return names


KEYS = {
    "triggers": kinds.some_of(_EVENTS),
    "branches": kinds.NAMES,
    "schedule": kinds.Kind("a line of cron, or a list of them", str | list[str], _schedule),
    "secrets": kinds.Kind("a list of names", str | list[str], _secrets),
}


def read_keys(origin: str, table: Mapping[str, Any]) -> PipelineKeys:
    return PipelineKeys(**{key: parse_value(origin, key, it, table[key]) for key, it in KEYS.items() if key in table})
