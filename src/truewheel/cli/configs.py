"""`truewheel configs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from truewheel.cli import completion, flags
from truewheel.cli.output import say, show_table
from truewheel.plan.stack import Stack, check_combination, find_configs
from truewheel.pythons import parse_python
from truewheel.settings import kinds, reference
from truewheel.settings.layers import Resolved
from truewheel.settings.model import KEYS, attribute
from truewheel.source.project import peek_at_any


@click.command(epilog="Example: truewheel configs release avx2")
@click.argument("names", metavar="[NAME]...", nargs=-1, callback=flags.joined, shell_complete=completion.configs)
@flags.source_option
@click.option("--python", metavar="VERSION", help="Apply the cibuildwheel overrides that select this Python.")
@click.option("--schema", is_flag=True, help="Print the JSON schema of a config file.")
def configs(names: tuple[str, ...], source: Path | None, python: str | None, schema: bool) -> None:
    """List the build configs, or resolve a stack of them.

    With names, it shows each value that a build would use and where it came from.
    """
    if schema:
        click.echo(json.dumps(reference.json_schema(), indent=2))
        return
    with peek_at_any(source) as project:
        if not names:
            available = find_configs(project).available().items()
            show_table(["Config", "Purpose", "File"], [[name, it.description, it.origin] for name, it in available])
            return
        resolved = Stack(project, names).resolve(parse_python(python) if python else None)
    check_combination(resolved)
    for note in resolved.notes:
        say(("note: ", "yellow"), note, stderr=True)
    show_table(["Setting", "Value", "From"], _rows(resolved))


def _rows(resolved: Resolved) -> Iterator[list[str]]:
    """A row for each layer that still contributes to a setting. Empty defaults are left out."""
    for key, about in KEYS.items():
        final = getattr(resolved.settings, attribute(key))
        history = resolved.history.get(key, [("default", final)] if final else [])
        if about.kind.combine is kinds.replace:
            history = history[-1:]
        for number, (origin, value) in enumerate(history, 1):
            later = [later_value for _, later_value in history[number:]]
            if text := _describe(about.kind, value, later, final):
                yield [key, text, origin]


def _describe(kind: kinds.Kind, value: Any, later: list[Any], final: Any) -> str:
    """What the later layers leave of one layer's value."""
    if kind is kinds.ENVIRONMENT:
        # An assignment that two layers repeat belongs to the later one, unless both count.
        kept = [item for item in value if final.count(item) > sum(layer.count(item) for layer in later)]
        return "\n".join(f"{name}={word}" for name, word in kept)
    if isinstance(value, dict):
        names = [name for name in value if not any(name in layer for layer in later)]
        return "\n".join(f"{name} = {json.dumps(value[name], ensure_ascii=False)}" for name in names)
    return json.dumps(value[0] if kind is kinds.LABEL else value, ensure_ascii=False)
