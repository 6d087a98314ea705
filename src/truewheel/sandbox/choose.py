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
    if choice != "bwrap":
        from truewheel.sandbox.docker import Docker

        try:
            return Docker(store)
        except MachineError as error:
            if choice == "docker" or gpus:
                raise
            store.observer.note(f"{error.message}, so the sandbox is bubblewrap")
    # Never from a project's lock: this program runs on the host.
    prefix = CondaForge(store, offline=offline).fetch(toolchains.read_lock("bubblewrap"))
    return Bubblewrap(prefix / "bin/bwrap")
