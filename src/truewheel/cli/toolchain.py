"""`truewheel toolchain`."""

import re
from pathlib import Path

import click
from rich.filesize import decimal

from truewheel.cli import completion, flags
from truewheel.cli.output import say, show_table
from truewheel.cli.status import watching
from truewheel.commands.toolchains import lock_toolchains
from truewheel.errors import LockError, MachineError
from truewheel.fetch.pins import Pins
from truewheel.files import refuse_foreign
from truewheel.locks import toolchains
from truewheel.locks.model import PartLock
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.plan.jobs import plan_jobs
from truewheel.plan.lock import find_lock
from truewheel.platforms import images
from truewheel.roots.recipes import part_name
from truewheel.source.project import peek_at_any
from truewheel.store.disk import Store


@click.group(epilog="Example: truewheel toolchain list")
def toolchain() -> None:
    """List or lock the toolchains that ship with truewheel, or make an image of them."""


@toolchain.command("list", epilog="Example: truewheel toolchain list")
@flags.source_option
@flags.config
def list_(source: Path | None, configs: tuple[str, ...]) -> None:
    """Show each toolchain, and whether the store has it. Those that a project chooses come last."""
    store, rows = Store(Observer()), []
    for name in toolchains.names():
        try:
            rows.append([name, *_describe(toolchains.read_lock(name), store)])
        except LockError as error:
            rows.append([name, error.message, "", "stale"])
    with peek_at_any(source) as project:
        if project:
            job = plan_jobs(project, configs, (), tests=False, default_all=True)[0]
            pins = Pins(store, find_lock(project), locked=False, offline=True, refresh=False).for_one_job(job)
            for name, spec in job.chosen_toolchains.items():
                try:
                    cells = _describe(pins.toolchain(name, spec), store)
                except MachineError:
                    cells = [", ".join(spec.packages), "", "not pinned yet"]
                rows.append([f"{name}, for {project.name}", *cells])
    show_table(["Toolchain", "Contents", "Download", "State"], rows)


def _describe(lock: PartLock, store: Store) -> list[str]:
    entries = [store.path("downloads", pin.sha256) for pin in lock.wheels]
    installed = all(it.exists() for it in entries or [store.path("prefixes", part_name(lock, toolchains.read_lock))])
    size = sum(pin.size for pin in lock.packages) + sum(pin.size for pin in lock.files)
    state = "built" if lock.spec.recipe else "installed"
    return [_contents(lock), decimal(size) if size else "", state if installed else f"not {state}"]


def _contents(lock: PartLock) -> str:
    """The versions of what the spec names, without their dependencies."""
    asked = {re.split(r"[\s=<>]", spec)[0] for spec in (*lock.spec.packages, *lock.spec.requirements)}
    versions = [pin.name_version_build[:2] for pin in lock.packages] + [pin.file.split("-")[:2] for pin in lock.wheels]
    named = [f"{name} {version}" for name, version in versions if name in asked]
    return ", ".join([*named, *(f"{pin.name} {pin.version}" for pin in lock.files)] or lock.spec.recipe)


@toolchain.command("lock", epilog="Example: truewheel toolchain lock gcc")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=completion.toolchain_names)
def lock(names: tuple[str, ...]) -> None:
    """Solve specs afresh and rewrite their locks; all of them by default."""
    with watching() as observer:
        for path in lock_toolchains(list(names) or toolchains.names(), observer):
            say(f"Wrote {path}")


@toolchain.command("image", epilog="Example: truewheel toolchain image --python 3.12,3.13")
@flags.source_option
@flags.config
@flags.python
@flags.offline
@click.option("--tag", metavar="NAME:TAG", default="", help="Default: truewheel:PLATFORM, with the config's label.")
@click.option("--output", type=flags.FILE, help="Write a file for `docker load`.")
@flags.force
def image(
    source: Path | None,
    configs: tuple[str, ...],
    pythons: tuple[str, ...],
    offline: bool,
    tag: str,
    output: Path | None,
    force: bool,
) -> None:
    """Load an image of the locked toolchain into Docker, for cibuildwheel to build in.

    It holds the `python` setting or else all Pythons, with the config's compiler flags and packages.
    """
    from truewheel.commands.image import is_own_image, make_image

    if tag and not re.fullmatch(r"[a-z0-9][a-z0-9._/:-]*:\w[\w.-]*", tag):
        raise click.BadParameter("it must be NAME:TAG, with the name in lower case", param_hint="--tag")
    if output:
        refuse_foreign(output, lambda file: force or is_own_image(file))
    with watching() as observer:
        tag, jobs = make_image(Options(source or Path(), configs, pythons, offline=offline), tag, output, observer)
    pythons_held = ", ".join(str(job.python) for job in jobs)
    say(f"Wrote {output}, which holds" if output else "Loaded", f" {tag}, with Python {pythons_held}")
    say(f'In [tool.cibuildwheel], set {images.option(jobs[0].target.arch.name)} = "{tag}"')
