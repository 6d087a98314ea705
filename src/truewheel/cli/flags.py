"""Flags that several commands share."""

import os
from pathlib import Path

import click

from truewheel.settings.kinds import split_names


def joined(_context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """Values that are repeated or joined by commas. A file's name may hold a comma itself."""
    names = tuple(name for value in values for name in ((value,) if os.path.isfile(value) else split_names(value)))
    if values and not names:
        raise click.BadParameter("it is empty", param=parameter)
    return names


source = click.argument("source", type=click.Path(path_type=Path), default=".")
source_option = click.option(
    "--source", type=click.Path(path_type=Path), help="The project's folder or sdist. Default: this folder."
)
config = click.option(
    "--config",
    "configs",
    metavar="NAME|FILE.toml",
    multiple=True,
    callback=joined,
    help="A build config. Repeat it, or join with commas; later ones win.",
)
python = click.option(
    "--python",
    "pythons",
    metavar="VERSION",
    multiple=True,
    callback=joined,
    help="Such as 3.12 or 3.14t. Repeat it, or join with commas; or 'all'.",
)
sandbox = click.option(
    "--sandbox",
    type=click.Choice(["auto", "docker", "bwrap"]),
    default="auto",
    help="'auto', the default, is Docker where an engine answers, else bubblewrap.",
)
jobs = click.option(
    "--jobs",
    "-j",
    "cores",
    metavar="N",
    type=click.IntRange(min=1),
    default=lambda: len(os.sched_getaffinity(0)),
    help="How many jobs run at once. Default: the number of cores.",
)
offline = click.option("--offline", is_flag=True, help="Use only what the store holds.")
refresh = click.option("--refresh", is_flag=True, help="Resolve requirements and packages afresh.")


def check_network_flags(*, offline: bool, refresh: bool) -> None:
    if offline and refresh:
        raise click.UsageError("--refresh needs the network, which --offline forbids")
