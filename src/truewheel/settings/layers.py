"""Checking one source of settings, and stacking several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from truewheel.errors import SettingsError, suggest
from truewheel.settings.kinds import Kind
from truewheel.settings.model import KEYS, LAYER_KEYS, Settings, attribute


@dataclass(frozen=True)
class Layer:
    origin: str
    values: Mapping[str, Any]
    extends: tuple[str, ...] = ()
    description: str = ""
    file: Path | None = None


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    # For each key that any layer sets, those layers' origins and values, lowest first.
    history: Mapping[str, list[tuple[str, Any]]]
    notes: tuple[str, ...] = ()
    # The names of the variables that no committed file of the project gives.
    private_variables: tuple[str, ...] = ()

    def origin(self, key: str) -> str:
        return self.history[key][-1][0] if key in self.history else "default"


def parse_layer(origin: str, table: object, file: Path | None = None) -> Layer:
    if not isinstance(table, dict):
        raise SettingsError(f"{origin} must be a table")
    values = {key: _parse_setting(origin, key, value) for key, value in table.items()}
    extends, description = values.pop("extends", ()), values.pop("description", "")
    return Layer(origin, values, extends, description, file)


def _parse_setting(origin: str, key: str, value: object) -> Any:
    keys = KEYS | LAYER_KEYS
    if key not in keys:
        hint = "a config file holds its settings at its top level" if key == "tool" else suggest(key, keys)
        raise SettingsError(f"{origin}: unknown setting '{key}'", hint=hint)
    return parse_value(origin, key, keys[key].kind, value)


def parse_value(origin: str, key: str, kind: Kind, value: object) -> Any:
    try:
        return kind.clean(msgspec.convert(_as_typed(value), kind.accepts))
    except msgspec.ValidationError:
        nested = isinstance(value, dict) and any(isinstance(item, dict) for item in value.values())
        hint = 'a key that holds dots needs quotes, as in "cmake.args"' if nested else ""
        raise SettingsError(f"{origin}: '{key}' must be {kind.form}", hint=hint) from None
    except SettingsError as error:
        raise SettingsError(f"{origin}: '{key}': {error.message}", hint=error.hint) from None


def check_keys(origin: str, table: Mapping[str, Any], valid: tuple[str, ...]) -> None:
    for key in table:
        if key not in valid:
            raise SettingsError(f"{origin}: unknown key '{key}'", hint=suggest(key, valid))


def _as_typed(value: object) -> object:
    """No setting is a fraction, so `3.10` and `2.17` are versions that were typed without quotes."""
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_typed(item) for key, item in value.items()}
    return str(value) if isinstance(value, Decimal) else value


def stack(layers: Iterable[Layer]) -> Resolved:
    """Later layers win. A layer that comes twice counts once, in its last place, so that no flag is doubled."""
    last_places: dict[str, Layer] = {}
    for layer in layers:
        last_places.pop(layer.origin, None)
        last_places[layer.origin] = layer

    values = dict(vars(Settings()))
    history: dict[str, list[tuple[str, Any]]] = {}
    for layer in last_places.values():
        for key, value in layer.values.items():
            values[attribute(key)] = KEYS[key].kind.combine(values[attribute(key)], value)
            history.setdefault(key, []).append((layer.origin, value))
    return Resolved(Settings(**values), history)
