"""`truewheel cache`."""

from collections import Counter

import click
from rich.filesize import decimal

from truewheel.cli.output import say, show_table
from truewheel.cli.status import watching
from truewheel.errors import MachineError
from truewheel.observer import Observer
from truewheel.settings import kinds
from truewheel.settings.layers import parse_value
from truewheel.store import upkeep
from truewheel.store.buckets import BUCKETS
from truewheel.store.disk import Store


@click.group(epilog="Example: truewheel cache info")
def cache() -> None:
    """Show or shrink the store. It is always safe to delete."""


@cache.command(epilog="Example: truewheel cache info")
def info() -> None:
    """Show where the store is, and what fills it."""
    store = Store(Observer())
    sizes = upkeep.sizes(store)
    say((str(store.top), "bold"), f" holds {decimal(sum(sizes.values()))}")
    counts = {kind: len(upkeep.entries(store, kind)) for kind in sizes}
    if rows := [
        [kind, str(counts[kind]), decimal(size), BUCKETS[kind].content] for kind, size in sizes.items() if counts[kind]
    ]:
        say("")
        show_table(["Kind", "Entries", "Size", "Content"], rows)


@cache.command(epilog="Example: truewheel cache prune --older-than 7d")
@click.option("--older-than", "age", metavar="TIME", default="30d", help="Unused for this long. Default: 30d")
@click.option("--all", "everything", is_flag=True, help="All that no run is using.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def prune(age: str, everything: bool, dry_run: bool) -> None:
    """Remove what has not been used for a while, and the Docker images made of it.

    It may run beside builds: it leaves them all that they use.
    """
    from truewheel.sandbox.docker import Docker

    seconds = 0 if everything else parse_value("the command line", "--older-than", kinds.DURATION, age)
    with watching("lines") as observer:
        store = Store(observer)
        pruned = upkeep.prune(store, seconds, dry_run=dry_run)
        try:
            images = Docker(store, tidies=not dry_run).remove_images(
                {it.name for it in pruned.removed}, dry_run=dry_run
            )
        except MachineError:
            images = 0
    counts = Counter[str](entry.kind for entry in pruned.removed) + Counter({"Docker images": images})
    what = ", ".join(f"{kind} ({count})" for kind, count in counts.items()) or "nothing"
    say(f"{'Would remove' if dry_run else 'Removed'} {what}: {decimal(pruned.freed)} of the store")
    if pruned.in_use:
        say(f"{len(pruned.in_use)} entries stay, since a build that is running uses them")
