"""Flags that several commands share."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from truewheel.cli import completion
from truewheel.host import usable_cores
from truewheel.pipeline.effects import Effects
from truewheel.pipeline.options import Options
from truewheel.release.manifest import MANIFEST, SUMS
from truewheel.reports.ownership import foreign_files
from truewheel.settings.kinds import split_names


class _Path(click.Path):
    """An empty text, such as an unset variable gives, would otherwise mean the current folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":
            self.fail("the path is empty", param, ctx)
        return super().convert(value, param, ctx)


PATH = _Path(path_type=Path)
FILE = _Path(dir_okay=False, readable=False, path_type=Path)
FOLDER = _Path(file_okay=False, path_type=Path)


def not_empty(_context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value == "":
        raise click.BadParameter("it is empty", param=parameter)
    return value


def only_reports(_context: click.Context, parameter: click.Parameter, folder: Path | None) -> Path | None:
    for path in foreign_files(folder) if folder else ():
        raise click.BadParameter(f"a report would replace {path}, which truewheel did not write", param=parameter)
    return folder


def joined(_context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """Values that are repeated or joined by commas. A file's name may hold a comma itself."""
    names = tuple(name for value in values for name in ((value,) if os.path.isfile(value) else split_names(value)))
    if values and not names:
        raise click.BadParameter("it is empty", param=parameter)
    return names


def _not_a_release(_context: click.Context, parameter: click.Parameter, folder: Path) -> Path:
    if (folder / MANIFEST).exists() and (folder / SUMS).exists():
        raise click.BadParameter(f"{folder} holds a release, which any change would spoil", param=parameter)
    return folder


source = click.argument("source", type=PATH, default=".")
source_option = click.option("--source", type=PATH, help="The project's folder or sdist. Default: this folder.")
config = click.option(
    "--config",
    "configs",
    metavar="NAME|FILE.toml",
    multiple=True,
    callback=joined,
    shell_complete=completion.configs,
    help="A build config. Repeat it, or join with commas; later ones win.",
)
python = click.option(
    "--python",
    "pythons",
    metavar="VERSION",
    multiple=True,
    callback=joined,
    shell_complete=completion.pythons,
    help="Such as 3.12 or 3.14t. Repeat it, or join with commas; or 'all'.",
)
matrix = click.option(
    "--matrix",
    "reference",
    metavar="MATRIX",
    callback=not_empty,
    shell_complete=completion.matrices,
    help="Its cells, in place of --config.",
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
    default=usable_cores,
    help="The cores that all jobs share. Default: all.",
)
offline = click.option("--offline", is_flag=True, help="Use only what the store holds.")
refresh = click.option("--refresh", is_flag=True, help="Resolve requirements and packages afresh.")
locked = click.option("--locked", is_flag=True, help="Refuse anything that truewheel.lock does not pin.")
_out = partial(
    click.option,
    "--out",
    metavar="DIR",
    type=FOLDER,
    default="wheelhouse",
    callback=_not_a_release,
    help="For wheels. Default: wheelhouse",
)
out = _out()
build_out = _out(envvar="CIBW_OUTPUT_DIR")
reports = click.option(
    "--reports", metavar="DIR", type=FOLDER, callback=only_reports, help="For reports and logs. Default: OUT/.reports"
)
force = click.option("--force", is_flag=True, help="Replace a file that truewheel did not write, or that was edited.")
no_test = click.option("--no-test", is_flag=True, help="Skip the project's tests. Its modules are still loaded.")
no_cache = click.option(
    "--no-cache", is_flag=True, help="Build everything again. Toolchains and environments are kept."
)
timeout = click.option("--timeout", metavar="TIME", default="", help="For each job, in seconds or the like of 20m.")
gpus = click.option("--gpus", metavar="all|N|device=IDS", default="", help="Give GPUs to the tests, in Docker.")
driver = click.option(
    "--driver",
    type=click.Choice(["truewheel", "cibuildwheel"]),
    default="truewheel",
    help="What calls the backend. cibuildwheel does so offline, in an image of the locked toolchain.",
)
_BUILDING = (
    sandbox,
    jobs,
    no_test,
    no_cache,
    offline,
    locked,
    refresh,
    timeout,
    gpus,
    click.option("--scheduler", metavar="ADDRESS", default="", help="Send the jobs to this Dask scheduler."),
    click.option("--dry-run", is_flag=True, help="Print the jobs and their commands, and do nothing."),
)


def building(command: Callable[..., int]) -> Callable[..., int]:
    """The flags of every command that builds wheels."""
    for option in reversed(_BUILDING):
        command = option(command)
    return command


def options(*, no_test: bool = False, no_cache: bool = False, **given: Any) -> Options:
    effects = click.get_current_context().ensure_object(Effects)
    made = Options(tests=not no_test, cache=not no_cache, effects=effects, **given)
    if made.offline and made.refresh:
        raise click.UsageError("--refresh needs the network, which --offline forbids")
    if not re.fullmatch(r"|all|[1-9]\d*|device=[\w:,-]+", made.gpus):
        raise click.BadParameter("it must be all, a number, or the like of device=0,1", param_hint="--gpus")
    if made.driver == "truewheel":
        return made
    if made.sandbox == "bwrap":
        raise click.UsageError("--driver cibuildwheel needs the Docker sandbox")
    return replace(made, sandbox="docker")
