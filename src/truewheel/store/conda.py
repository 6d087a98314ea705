"""Solving and installing conda-forge packages with py-rattler."""

import asyncio
import json
import os
import re
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, TypeVar

import rattler
from rattler import exceptions

from truewheel.errors import MAKE_ROOM, Interrupted, LockError, MachineError, SettingsError, TruewheelError
from truewheel.files import remove_tree, sha256_of
from truewheel.locks.model import CondaPin, PartLock, Spec
from truewheel.observer import Observer
from truewheel.store import network
from truewheel.store.disk import Store

_CHANNEL: Final = "conda-forge"
_NETWORK_HINT = "check the network, or name a mirror in TRUEWHEEL_CONDA_MIRROR"
_T = TypeVar("_T")


def solve(name: str, spec: Spec, store: Store) -> tuple[CondaPin, ...]:
    system = {"__unix": "0", "__linux": "3.10" if spec.glibc == "2.17" else "4.18", "__glibc": spec.glibc}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(package), rattler.Version(version), rattler.BuildString("0"))
        for package, version in system.items()
    ]
    try:
        wanted = [rattler.MatchSpec(package) for package in spec.packages]
        gateway = rattler.Gateway(index := store.folder("conda-index"), client=_client())
        platforms = [rattler.Subdir(spec.platform), rattler.Subdir("noarch")]
        # One at a time: the index of a mirror without shards takes hundreds of megabytes.
        with store.lock("conda"):
            solving = rattler.solve([_channel(_CHANNEL)], wanted, gateway, platforms, virtual_packages=virtual)
            # It reports no progress, and is silent while it thinks.
            records = _wait(solving, store.observer, lambda: _bytes_below(index), 4 * network.seconds_of_silence())
    except exceptions.InvalidMatchSpecError as error:
        raise SettingsError(f"'{name}' holds something that is not a conda package: {error}") from None
    except exceptions.SolverError as error:
        hint = "conda-forge's names have no -dev or -devel, and often no lib: libyaml-devel is yaml"
        message = f"conda-forge cannot satisfy '{name}' for glibc {spec.glibc}: {', '.join(spec.packages)}"
        raise SettingsError(message, excerpt=str(error).strip(), hint=hint) from None
    except (exceptions.GatewayError, exceptions.FetchRepoDataError, TimeoutError) as error:
        raise MachineError("cannot read conda-forge's index", excerpt=_redact(error), hint=_NETWORK_HINT) from None

    pins = []
    for record in sorted(records, key=lambda record: record.file_name):
        if record.sha256 is None:
            raise LockError(f"conda-forge's index gives no SHA-256 for {record.file_name}")
        if record.name.normalized not in spec.without:
            pins.append(CondaPin(_CHANNEL, record.subdir, record.file_name, record.sha256.hex(), record.size or 0))
    return tuple(pins)


def install(lock: PartLock, folder: Path, prefix: str, store: Store) -> None:
    """Into `folder`, with paths rewritten for `prefix`. No package's scripts run."""
    with store.lock("conda"):
        _clear_damaged(lock, cache := store.folder("conda-packages"))
        for attempt in range(1, network.ATTEMPTS + 1):
            progress = _Progress(lock, store.observer)  # type: ignore[abstract]  # the other events have defaults
            installing = rattler.install(
                [_record(pin) for pin in lock.packages],
                folder,
                cache_dir=cache,
                platform=rattler.Subdir(lock.spec.platform),
                execute_link_scripts=False,
                client=_client(),
                # Each download holds a decompressor, and many at once would take more memory than all else.
                config=rattler.Config.from_toml("[concurrency]\ndownloads = 4"),
                reporter=progress,
                alternative_target_prefix=prefix,
            )
            try:
                _wait(installing, store.observer, progress.sign_of_life, network.seconds_of_silence())
                return
            except (exceptions.InstallerError, TimeoutError) as error:
                # rattler tries again itself until an answer has begun, but not after that, and never notices silence.
                if attempt == network.ATTEMPTS or not re.search("timed out|response body", str(error)):
                    raise _install_error(lock, _redact(error)) from None
            finally:
                progress.end()
                for partial in filter(Path.is_dir, cache.glob(".*")):
                    remove_tree(partial)


def probe(observer: Observer) -> str:
    import requests

    address, timeout = f"{_channel(_CHANNEL).base_url}noarch/repodata.json", network.seconds_of_silence()
    try:
        observer.wait_for(lambda: requests.get(address, timeout=timeout, stream=True)).raise_for_status()
    except requests.RequestException as error:
        raise MachineError("conda-forge cannot be reached", excerpt=_redact(error), hint=_NETWORK_HINT) from None
    return "it answers"


def _clear_damaged(lock: PartLock, cache: Path) -> None:
    """rattler trusts its cache, whose files are also those of installed parts."""
    for package in (cache / "-".join(pin.name_version_build) for pin in lock.packages):
        with suppress(OSError, ValueError, KeyError):
            files = json.loads((package / "info/paths.json").read_bytes())["paths"]
            if all(sha256_of(package / it["_path"]) == it["sha256"] for it in files if it["path_type"] == "hardlink"):
                continue
        remove_tree(package)


def _bytes_below(folder: Path) -> int:
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in folder.rglob("*"))
    return -1


def _install_error(lock: PartLock, text: str) -> TruewheelError:
    file = next((pin.file for pin in lock.packages if pin.file in text), "a package")
    if re.search(r"hash mismatch|checksum", text, re.IGNORECASE):
        hint = "the lock was altered, or the server sent other bytes; nothing of them was installed"
        return LockError(
            f"{file} does not have the SHA-256 that the lock of '{lock.name}' gives", excerpt=text, hint=hint
        )
    hint = MAKE_ROOM if re.search("No space left|quota exceeded", text) else _NETWORK_HINT
    return MachineError(f"cannot install {file} for '{lock.name}'", excerpt=text, hint=hint)


def _channel(name: str) -> rattler.Channel:
    """A mirror's address may be that of the channel or of the server above it."""
    mirror = os.environ.get("TRUEWHEEL_CONDA_MIRROR", "").rstrip("/").removesuffix(f"/{name}")
    try:
        return rattler.Channel(f"{mirror}/{name}" if mirror else name)
    except exceptions.InvalidChannelError as error:
        raise SettingsError(f"TRUEWHEEL_CONDA_MIRROR is not an address: {error}") from None


def _client() -> rattler.Client:
    return rattler.Client([rattler.networking.RetryMiddleware(network.ATTEMPTS - 1)])


def _redact(error: Exception) -> str:
    return network.redact(str(error))


def _record(pin: CondaPin) -> rattler.RepoDataRecord:
    name, version, build = pin.name_version_build
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, pin.platform, sha256=bytes.fromhex(pin.sha256), size=pin.size
    )
    base = _channel(pin.channel).base_url
    return rattler.RepoDataRecord(package, pin.file, f"{base}{pin.platform}/{pin.file}", base)


def _wait(work: Coroutine[Any, Any, _T], observer: Observer, sign_of_life: Callable[[], object], patience: int) -> _T:
    """rattler's own timeout is for a whole download, which would punish a slow line."""

    async def until_cancelled() -> _T:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()
        with observer.stopping(lambda: loop.call_soon_threadsafe(task.cancel)):
            last, since = sign_of_life(), loop.time()
            while (await asyncio.wait([task], timeout=0.5))[1]:
                if last != (last := sign_of_life()):
                    since = loop.time()
                elif loop.time() - since > patience:
                    raise TimeoutError(f"the server sent nothing for {patience} s, so the request timed out")
            return task.result()

    try:
        return asyncio.run(until_cancelled())
    except asyncio.CancelledError:
        raise Interrupted from None


class _Progress(rattler.InstallerReporter):
    """Adds up the packages of one part. A package's number serves as every token that rattler hands back."""

    def __init__(self, lock: PartLock, observer: Observer) -> None:
        self._label = f"installing {lock.name}"
        self._observer = observer
        self._names = [pin.name_version_build[0] for pin in lock.packages]
        self._sizes = [pin.size for pin in lock.packages]
        self._done = [0] * len(self._sizes)
        self._fetching: set[int] = set()

    def sign_of_life(self) -> object:
        return (sum(self._done), len(self._fetching)) if self._fetching else time.monotonic()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return self._names.index(package_name)

    def on_download_start(self, cache_entry: int) -> int:
        self._fetching.add(cache_entry)
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._done[download_idx] = progress
        # The last byte stands for linking the files into the prefix.
        self._observer.transfer(self._label, min(sum(self._done), sum(self._sizes) - 1), sum(self._sizes))

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self._fetching.discard(cache_entry)
        self.on_download_progress(cache_entry, self._sizes[cache_entry], None)

    def end(self) -> None:
        self._observer.transfer(self._label, sum(self._sizes), sum(self._sizes))
