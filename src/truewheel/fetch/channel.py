"""Solving and installing conda-forge's packages with py-rattler, which reads the channel through the relay."""

import asyncio
import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, TypeVar

import rattler
from rattler import exceptions

from truewheel.errors import MAKE_ROOM, Interrupted, LockError, MachineError, SettingsError
from truewheel.fetch import relay
from truewheel.fetch.client import Client, Request
from truewheel.fetch.config import Config, without_user
from truewheel.fetch.fetcher import FetchError, NotFound
from truewheel.fetch.relay import Asked, Reply
from truewheel.fetch.versions import check_versions, is_too_old, unsolvable, wanted_versions
from truewheel.files import digest, remove_tree, sha256_of
from truewheel.guest import paths
from truewheel.locks.model import CondaPin, PartLock, Spec
from truewheel.observer import Observer
from truewheel.platforms.conda import virtual_packages
from truewheel.store.disk import Store

_NAME: Final = "conda-forge"
_HINT = "check the network, or name a mirror in TRUEWHEEL_CONDA_MIRROR"
_CONDITIONS = ("if-none-match", "if-modified-since")
_VALIDATORS = ("etag", "last-modified", "cache-control")
_T = TypeVar("_T")


class Channel:
    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._client = Client(config, store.observer)
        self._public = rattler.Channel(_NAME).base_url
        mirror, mark, query = config.conda_mirror.partition("?")
        if mirror and "://" not in mirror:
            mirror = Path(mirror).absolute().as_uri()
        # A mirror's address may be that of the channel or of the server above it.
        self._base = f"{mirror.rstrip('/').removesuffix(f'/{_NAME}')}/{_NAME}/" if mirror else self._public
        self._query = mark + query

    def solve(self, name: str, spec: Spec, preferred: Sequence[CondaPin] = ()) -> tuple[CondaPin, ...]:
        system = virtual_packages(spec.platform, spec.glibc)
        virtual = [
            rattler.GenericVirtualPackage(rattler.PackageName(it), rattler.Version(version), rattler.BuildString("0"))
            for it, version in system.items()
        ]
        platforms = [rattler.Subdir(spec.platform), rattler.Subdir("noarch")]
        cache = self._store.folder("conda-index") / digest(without_user(self._base))
        try:
            wanted = [rattler.MatchSpec(package) for package in spec.packages]
            if foreign := [it for it in spec.packages if "::" in it.removeprefix(f"{_NAME}::") or "://" in it]:
                raise SettingsError(f"'{name}' can hold only conda-forge's packages, by name, and not {foreign[0]}")
            # One at a time: the index of a mirror without shards takes hundreds of megabytes.
            with self._store.lock("conda"), self._relayed(self._index_file) as client:
                gateway = rattler.Gateway(cache, client=client)
                channels, observer = [rattler.Channel(_NAME)], self._store.observer

                def check() -> None:
                    query = gateway.query(channels, platforms, list(wanted_versions(spec)), recursive=False)
                    offered = (record for records in _wait(query, observer) for record in records)
                    check_versions(name, spec, {(it.name.normalized, str(it.version)) for it in offered})

                if is_too_old(name, spec):
                    check()
                kept = []
                if files := {pin.file: pin.name_version_build[0] for pin in preferred}:
                    # The solver needs their dependencies, which only the index has.
                    query = gateway.query(channels, platforms, list(files.values()), recursive=False)
                    kept = [it for records in _wait(query, observer) for it in records if it.file_name in files]
                try:
                    solving = rattler.solve(channels, wanted, gateway, platforms, kept, virtual_packages=virtual)
                    records = _wait(solving, observer)
                except exceptions.SolverError:
                    check()
                    raise
        except exceptions.InvalidMatchSpecError as error:
            raise SettingsError(f"'{name}' holds something that is not a conda package: {error}") from None
        except exceptions.SolverError as error:
            raise unsolvable(name, spec, str(error).strip()) from None
        except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
            raise MachineError("cannot read conda-forge's index", excerpt=str(error).strip(), hint=_HINT) from None

        pins = []
        for record in sorted(records, key=lambda record: record.file_name):
            if record.sha256 is None:
                raise LockError(f"conda-forge's index gives no SHA-256 for {record.file_name}")
            if record.name.normalized not in spec.without:
                pins.append(CondaPin(_NAME, record.subdir, record.file_name, record.sha256.hex(), record.size or 0))
        return tuple(pins)

    def install(self, lock: PartLock, folder: Path) -> None:
        """Into `folder`, with paths rewritten for the part's place in a root. No package's scripts run."""
        observer, label, total = self._store.observer, f"installing {lock.name}", sum(it.size for it in lock.packages)
        pins = {f"{pin.platform}/{pin.file}": pin for pin in lock.packages}
        done = dict.fromkeys(pins, 0)

        def package(asked: Asked) -> Reply:
            def progress(size: int, _total: int) -> None:
                done[asked.path] = size
                # The last byte stands for linking the files into the prefix.
                observer.transfer(label, min(sum(done.values()), total - 1), total)

            pin, file = pins[asked.path], tempfile.TemporaryFile(dir=folder.parent)  # noqa: SIM115  # the relay closes it
            request = self._request(asked.path, f"install {pin.file} for '{lock.name}'")
            self._client.download(replace(request, progress=progress), file)
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != pin.sha256:
                hint = "the lock was altered, or the server sent other bytes; nothing of them was installed"
                raise LockError(f"{pin.file} does not have the SHA-256 that the lock of '{lock.name}' gives", hint=hint)
            return Reply(file)

        with self._store.lock("conda"), self._relayed(package) as client:
            _clear_damaged(lock, cache := self._store.folder("conda-packages"))
            installing = rattler.install(
                [_record(pin, self._public) for pin in lock.packages],
                folder,
                cache_dir=cache,
                platform=rattler.Subdir(lock.spec.platform),
                execute_link_scripts=False,
                show_progress=False,
                client=client,
                # Each download holds a decompressor, and many at once would take more memory than all else.
                config=rattler.Config.from_toml("[concurrency]\ndownloads = 4"),
                alternative_target_prefix=paths.part(lock.name),
            )
            try:
                _wait(installing, observer)
            except exceptions.InstallerError as error:
                # rattler has one type for all that can go wrong on the disk.
                is_full = any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))
                hint = MAKE_ROOM if is_full else ""
                raise MachineError(f"cannot install '{lock.name}'", excerpt=str(error).strip(), hint=hint) from None
            finally:
                observer.transfer(label, total, total)
                for partial in filter(Path.is_dir, cache.glob(".*")):
                    remove_tree(partial)

    def probe(self) -> None:
        self._client.read(replace(self._request("noarch/repodata.json", "reach conda-forge"), method="HEAD"))

    def _request(self, path: str, purpose: str) -> Request:
        return Request(f"{self._base}{path}{self._query}", purpose, _HINT)

    def _index_file(self, asked: Asked) -> Reply:
        request = self._request(asked.path, "read conda-forge's index")
        headers = {name: asked.headers[name] for name in _CONDITIONS if name in asked.headers}
        if asked.path.endswith(".json"):
            headers["Accept-Encoding"] = "gzip"
        file = tempfile.TemporaryFile(dir=self._store.folder("conda-index"))  # noqa: SIM115  # the relay closes it
        try:
            response = self._client.download(replace(request, method=asked.method, headers=headers), file)
        except FetchError as error:
            # rattler tries smaller forms of the index first, and a bucket answers 403 for those that it lacks.
            if isinstance(error, NotFound) or (error.status == 403 and not asked.path.endswith("/repodata.json")):
                return Reply(file, 404)
            raise
        return Reply(file, response.status, {it: response.headers[it] for it in _VALIDATORS if it in response.headers})

    @contextmanager
    def _relayed(self, answer: Callable[[Asked], Reply]) -> Iterator[rattler.Client]:
        """rattler caches by address, so it is told the channel's own, with the relay as its mirror."""
        # It has no other way to be told of an exception from the proxy.
        before = os.environ.get("NO_PROXY")
        os.environ["NO_PROXY"] = f"{before or os.environ.get('no_proxy', '')},{relay.HOST}"
        try:
            with relay.relaying(answer) as url:
                yield rattler.Client([rattler.networking.MirrorMiddleware({self._public: [url]})])
        finally:
            del os.environ["NO_PROXY"]
            os.environ.update({} if before is None else {"NO_PROXY": before})


def _clear_damaged(lock: PartLock, cache: Path) -> None:
    """rattler trusts its cache, whose files are also those of installed parts."""
    for package in (cache / "-".join(pin.name_version_build) for pin in lock.packages):
        with suppress(OSError, ValueError, KeyError):
            files = json.loads((package / "info/paths.json").read_bytes())["paths"]
            if all(sha256_of(package / it["_path"]) == it["sha256"] for it in files if it["path_type"] == "hardlink"):
                continue
        remove_tree(package)


def _record(pin: CondaPin, base: str) -> rattler.RepoDataRecord:
    name, version, build = pin.name_version_build
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, pin.platform, sha256=bytes.fromhex(pin.sha256), size=pin.size
    )
    return rattler.RepoDataRecord(package, pin.file, f"{base}{pin.platform}/{pin.file}", base)


def _wait(work: Coroutine[Any, Any, _T], observer: Observer) -> _T:
    async def until_cancelled() -> _T:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()
        with observer.token.stopping(lambda: loop.call_soon_threadsafe(task.cancel)):
            return await task

    try:
        return asyncio.run(until_cancelled())
    except asyncio.CancelledError:
        raise Interrupted from None
