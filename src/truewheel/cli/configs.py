"""`truewheel configs`."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from truewheel.cli import flags
from truewheel.cli.output import say, show_table
from truewheel.plan.stack import Stack, find_configs
from truewheel.pythons import parse_python
from truewheel.settings import kinds, reference
from truewheel.settings.layers import Resolved
from truewheel.settings.model import KEYS, attribute
from truewheel.source.project import is_project, open_project


@click.command(epilog="Example: truewheel configs release avx2")
@click.argument("names", metavar="[NAME]...", nargs=-1, callback=flags.joined)
@click.option("--source", type=click.Path(path_type=Path), help="The project's folder or sdist. Default: this folder.")
@click.option("--python", metavar="VERSION", help="Apply the cibuildwheel overrides that select this Python.")
@click.option("--schema", is_flag=True, help="Print the JSON schema of a config file.")
def configs(names: tuple[str, ...], source: Path | None, python: str | None, schema: bool) -> None:
    """List the build configs, or resolve a stack of them.

    With names, it shows each value that a build would use and where it came from.
    """
    if schema:
        click.echo(json.dumps(reference.json_schema(), indent=2))
        return
    with tempfile.TemporaryDirectory() as scratch:
        project = open_project(source or Path(), Path(scratch)) if source or is_project(Path()) else None
        if not names:
            available = find_configs(project).available().items()
            show_table(["Config", "Purpose", "File"], [[name, it.description, it.origin] for name, it in available])
            return
        stack = Stack(project, names)
        resolved = stack.resolve(parse_python(python) if python else None)
    for note in stack.notes:
        say(("note: ", "yellow"), note, stderr=True)
    show_table(["Setting", "Value", "From"], _rows(resolved))


def _rows(resolved: Resolved) -> Iterator[list[str]]:
    """A row for each layer that still contributes to a setting. Empty defaults are left out."""
    for key in KEYS:
        default = getattr(resolved.settings, attribute(key))
        history = resolved.history.get(key, [("default", default)] if default else [])
        for origin, value in history[-1:] if KEYS[key].kind.combine is kinds.replace else history:
            if KEYS[key].kind is kinds.ENVIRONMENT:
                kept = [f"{name}={word}" for name, word in value if (name, word) in default]
                text = "\n".join(kept)
            elif isinstance(value, dict):
                text = "\n".join(
                    f"{name} = {json.dumps(item)}" for name, item in value.items() if default[name] is item
                )
            else:
                text = json.dumps(value[0] if KEYS[key].kind is kinds.LABEL else value, ensure_ascii=False)
            if text:
                yield [key, text, origin]
