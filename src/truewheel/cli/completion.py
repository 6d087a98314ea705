"""`truewheel completion`, and the values that a shell offers."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from truewheel.errors import TruewheelError
from truewheel.locks import toolchains
from truewheel.plan.stack import find_configs
from truewheel.pythons import PYTHONS
from truewheel.source.project import peek_at_any

_Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _offering(names: Callable[[click.Context], Iterable[str]]) -> _Completer:
    def complete(context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        earlier, comma, last = typed.rpartition(",")
        try:
            return [CompletionItem(earlier + comma + name) for name in names(context) if name.startswith(last)]
        except (TruewheelError, OSError):
            return []

    return complete


def _configs(_context: click.Context) -> list[str]:
    with peek_at_any(None) as project:
        return list(find_configs(project).available())


def _matrices(context: click.Context) -> list[str]:
    from truewheel.ci.matrix import matrices_of

    with matrices_of(context.params.get("source")) as found:
        return list(found)


configs = _offering(_configs)
matrices = _offering(_matrices)
pythons = _offering(lambda _context: [*map(str, PYTHONS), "all"])
toolchain_names = _offering(lambda _context: toolchains.names())


@click.command(epilog='Example: eval "$(truewheel completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that gives a shell completion of commands, flags, configs, Pythons and matrices."""
    if kind := get_completion_class(shell):
        click.echo(kind(context.find_root().command, {}, "truewheel", "_TRUEWHEEL_COMPLETE").source())
