"""The JSON schema and the reference table, both generated from the model."""

import json
import re
from typing import Any

import msgspec

from truewheel.settings import kinds
from truewheel.settings.model import KEYS, LAYER_KEYS

_STACKING: dict[object, str] = {
    kinds.replace: "replaces",
    kinds.append: "appends",
    kinds.collect: "joins",
    kinds.merge: "merges",
    kinds.merge_assignments: "merges",
}


def json_schema() -> dict[str, Any]:
    properties = {}
    for name, key in (LAYER_KEYS | KEYS).items():
        form = {"enum": _spellings(key.kind.choices)} if key.kind.choices else msgspec.json.schema(key.kind.accepts)
        properties[name] = {"description": key.meaning, **form}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A truewheel config, or [tool.truewheel]",
        "type": "object",
        "additionalProperties": False,
        "properties": properties,
    }


def _spellings(choices: tuple[str, ...]) -> list[object]:
    """A choice that looks like a number needs no quotes."""
    return [*choices, *(json.loads(choice) for choice in choices if re.fullmatch(r"\d+(\.\d+)?", choice))]


def markdown_table() -> str:
    rows = ["| Setting | Form | A later layer | Meaning |", "|---|---|---|---|"]
    for name, key in (LAYER_KEYS | KEYS).items():
        stacking = _STACKING.get(key.kind.combine, 'replaces, or adds if it has `"detected"`') if name in KEYS else ""
        rows.append(f"| `{name}` | {key.kind.form} | {stacking} | {key.meaning} |")
    return "\n".join(rows)
