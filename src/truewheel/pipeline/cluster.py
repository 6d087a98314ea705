"""Running jobs on the workers of a Dask cluster, which share no disk with the client.

A task carries all that it needs, so that the scheduler can give it to another worker when one dies.
"""

import io
import os
import tarfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from truewheel.errors import Interrupted, MachineError, explained
from truewheel.host import usable_cores
from truewheel.indexes import Index
from truewheel.locks import toolchains
from truewheel.locks.model import VERSION, ProjectLock
from truewheel.observer import Observer
from truewheel.pipeline.delivery import Delivery, gather_symbols
from truewheel.pipeline.job import Collaborators, run_job
from truewheel.pipeline.options import Options
from truewheel.pipeline.reuse import own_code
from truewheel.pipeline.sharing import Sharing
from truewheel.pipeline.workshop import Workshop, equip_workshop
from truewheel.plan.jobs import Job
from truewheel.results import Failure, JobResult
from truewheel.settings.private import guard_secrets
from truewheel.source.snapshot import Snapshot
from truewheel.store.disk import Store

try:
    import distributed
except ModuleNotFoundError:
    raise MachineError("--scheduler needs Dask", hint="install the package 'distributed' beside truewheel") from None

_SECONDS_TO_CONNECT = 10


@dataclass(frozen=True)
class _Task:
    # Several, if they may share an abi3 wheel.
    results: list[JobResult]
    options: Options
    lock: ProjectLock
    indexes: dict[str, tuple[Index, ...]]
    git_places: list[str]
    left_out: dict[str, str]
    code: str
    # The name of the event that asks it to stop.
    stop: str


@dataclass(frozen=True)
class _Outcome:
    result: JobResult
    is_needed: bool
    log: bytes = b""
    # The wheel and its symbols, by name.
    files: dict[str, bytes] = field(default_factory=dict)


def run_on_cluster(
    pending: Sequence[JobResult],
    workshop: Workshop,
    shared: Collaborators,
    ended: Callable[..., None],
) -> None:
    address, scope = workshop.options.scheduler, workshop.scope
    try:
        client: Any = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MachineError(f"no Dask scheduler answers at {address}", excerpt=str(error)) from None
    with client, suppress(Interrupted):
        if not client.nthreads():
            scope.note(f"waiting for a worker to join {address}")
        stop = distributed.Event(f"truewheel-{os.urandom(8).hex()}", client)
        units: dict[object, list[JobResult]] = {}
        for result in pending:
            units.setdefault(result.job.configs if result.job.may_share_wheel else result.job.name, []).append(result)
        sources = {key: client.submit(bytes, _pack(it), pure=False) for key, it in workshop.snapshots.items()}
        futures = {}
        for results in units.values():
            job, snapshot = results[0].job, workshop.snapshot(results[0].job)
            pins = _pins(workshop, [result.job for result in results])
            places = list((snapshot.checkout or snapshot).git_objects)
            for_job = workshop.provisioner.pins.for_one_job
            indexes = {it.job.name: for_job(it.job).pypi.indexes_to_send() for it in results}
            task = _Task(results, workshop.options, pins, indexes, places, snapshot.left_out, own_code(), stop.name)
            source = sources[job.settings.include_ignored]
            futures[client.submit(_work, task, source, key=f"{job.name}-{stop.name}")] = results
            for result in results:
                scope.step(result.job.name, "on the cluster")

        def cancel() -> None:
            stop.set()
            client.cancel(list(futures))

        with scope.stopping(cancel):
            for future in distributed.as_completed(futures, loop=client.loop):
                for outcome in _outcomes(future, futures[future], workshop):
                    _receive(outcome, workshop, shared)
                    ended(outcome.result, is_needed=outcome.is_needed)


def _pins(workshop: Workshop, jobs: Sequence[Job]) -> ProjectLock:
    """The project's lock, and then whatever else this machine would build with, so that the bytes are the same."""
    lock = workshop.provisioner.pins.lock or ProjectLock(VERSION, jobs[0].project)
    if workshop.options.locked:
        return lock
    remembered = [workshop.provisioner.pins.for_one_job(job).remembered(str(job.python)) for job in jobs]
    resolutions = tuple(entry for entries, _ in remembered for entry in entries)
    built_in = tuple(map(toolchains.read_lock, toolchains.names()))
    return lock.before(ProjectLock(VERSION, lock.project, {}, resolutions, tuple(remembered[0][1]), built_in))


def _pack(snapshot: Snapshot) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as tar:
        tar.add(snapshot.folder, "source")
        if snapshot.checkout:
            tar.add(snapshot.checkout.folder, "checkout")
        for number, folder in enumerate((snapshot.checkout or snapshot).git_objects.values()):
            tar.add(folder, f"objects{number}")
    return packed.getvalue()


def _outcomes(future: Any, results: list[JobResult], workshop: Workshop) -> list[_Outcome]:
    try:
        outcomes, sent = future.result()
    except Exception as caught:
        if workshop.scope.cancelled:
            return [_Outcome(replace(result, cancelled=True), True) for result in results]
        error = Interrupted() if workshop.scope.whole.cancelled else caught
        if not isinstance(error, Interrupted | MachineError):
            error = MachineError(f"the cluster could not run it: {type(caught).__name__}: {caught}")
        return [_Outcome(replace(it, failure=Failure.of(explained(error), "start")), True) for it in results]
    # A worker's clock may differ from this one.
    return [replace(outcome, result=_shifted(outcome.result, time.time() - sent)) for outcome in outcomes]


def _shifted(result: JobResult, by: float) -> JobResult:
    result.steps = [(name, start + by, end + by) for name, start, end in result.steps]
    result.compiles = [replace(call, start=call.start + by, end=call.end + by) for call in result.compiles]
    for check in result.checks:
        check.timings = [(worker, name, start + by, end + by) for worker, name, start, end in check.timings]
    return result


def _receive(outcome: _Outcome, workshop: Workshop, shared: Collaborators) -> None:
    result = outcome.result
    result.log.parent.mkdir(parents=True, exist_ok=True)
    result.log.write_bytes(outcome.log)
    if result.wheel and result.answers:
        workshop.provisioner.pins.for_one_job(result.job).remember(result.answers)
        with workshop.provisioner.store.scratch() as scratch:
            for name, content in outcome.files.items():
                (scratch / Path(name).name).write_bytes(content)
            result.wheel = shared.delivery.deliver(result.job, scratch / result.wheel.path.name, scratch)


def _work(task: _Task, source: bytes) -> tuple[list[_Outcome], float]:
    """This runs on a worker, with the worker's own store and sandbox."""
    if task.code != own_code():
        raise MachineError("a worker has another truewheel than this one", hint="install the same version on each")
    observer, done = Observer(), threading.Event()
    stop: Any = distributed.Event(task.stop, distributed.get_client())

    def watch() -> None:
        while not done.wait(0.5):
            if stop.is_set():
                observer.cancel()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        return _run(task, source, Store(observer)), time.time()
    finally:
        done.set()


def _run(task: _Task, source: bytes, store: Store) -> list[_Outcome]:
    with store.scratch() as scratch:
        with tarfile.open(fileobj=io.BytesIO(source)) as tar:
            tar.extractall(scratch, filter="tar")
        objects = {place: scratch / f"objects{number}" for number, place in enumerate(task.git_places)}
        jobs = [replace(result.job, indexes=task.indexes[result.job.name]) for result in task.results]
        for job in jobs:
            guard_secrets(job.settings, job.private_variables)
        snapshot = Snapshot(scratch / "source", objects, task.left_out)
        if (scratch / "checkout").exists():
            snapshot = replace(snapshot, git_objects={}, checkout=replace(snapshot, folder=scratch / "checkout"))
        snapshots = {jobs[0].settings.include_ignored: snapshot}
        cores = max(1, usable_cores() // distributed.get_worker().state.nthreads)
        workshop = equip_workshop(replace(task.options, cores=cores), task.lock, snapshots, store, scratch)
        workshop.provisioner.pins.is_relocking = True
        may_fail = [result.job.name for result in task.results if result.may_fail]
        shared = Collaborators(Sharing(jobs), Delivery(scratch / "out", scratch / "symbols"), None, None, may_fail)
        outcomes = []
        for theirs, job in zip(task.results, jobs, strict=True):
            is_needed = run_job(result := replace(theirs, job=job, log=scratch / "log"), workshop, shared)
            log = result.log.read_bytes() if is_needed else b""
            made = {result.wheel.path.name: result.wheel.path, **gather_symbols(result.wheel)} if result.wheel else {}
            files = {name: path.read_bytes() for name, path in made.items()}
            outcomes.append(_Outcome(replace(result, job=theirs.job, log=theirs.log), is_needed, log, files))
        return outcomes
