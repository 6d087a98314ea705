"""Choosing a sandbox for this machine."""

from truewheel.errors import MachineError, SettingsError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.host import require_host
from truewheel.locks import toolchains
from truewheel.platforms import BUILD_MACHINE
from truewheel.sandbox.bwrap import Bubblewrap
from truewheel.sandbox.interface import Sandbox
from truewheel.store.disk import Store


def open_sandbox(choice: str, store: Store, *, offline: bool, gpus: str = "") -> Sandbox:
    require_host(BUILD_MACHINE.arch.name)
    if gpus and choice == "bwrap":
        raise SettingsError("--gpus needs the Docker sandbox")
    if choice == "bwrap":
        return _bubblewrap(store, offline)
    from truewheel.sandbox.docker import Docker

    if choice == "docker" or gpus:
        return Docker(store)
    try:
        # A Podman that nobody named comes last, since bubblewrap needs no images.
        return Docker(store, finds_podman=False)
    except MachineError as error:
        reason = error.message
    try:
        sandbox = _bubblewrap(store, offline)
    except MachineError as error:
        try:
            return Docker(store)
        except MachineError as second:
            hint = "; or else ".join(filter(None, (second.hint, error.hint)))
            raise MachineError(f"{second.message}, and {error.message}", excerpt=error.excerpt, hint=hint) from None
    store.observer.note(f"{reason}, so the sandbox is bubblewrap")
    return sandbox


def _bubblewrap(store: Store, offline: bool) -> Bubblewrap:
    # Never from a project's lock: this program runs on the host.
    prefix = CondaForge(store, offline=offline).fetch(toolchains.read_lock("bubblewrap"))
    return Bubblewrap(prefix / "bin/bwrap")
