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
from functools import reduce
from pathlib import Path
from typing import Any

from truewheel.errors import Interrupted, MachineError
from truewheel.files import replacing
from truewheel.host import usable_cores
from truewheel.locks import toolchains
from truewheel.locks.model import VERSION, ProjectLock
from truewheel.observer import Observer
from truewheel.pipeline.context import RunContext, RunPlan, new_context
from truewheel.pipeline.delivery import gather_symbols
from truewheel.pipeline.executors import Pending
from truewheel.pipeline.job import run_job
from truewheel.pipeline.options import Options
from truewheel.pipeline.reuse import own_code
from truewheel.plan.jobs import Job
from truewheel.results import Cancelled, Failure, JobResult
from truewheel.settings.passed import guard_passed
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
    # Several, if they may share an abi3 wheel. Each has the indexes that this machine would ask.
    pending: list[Pending]
    may_fail: list[str]
    options: Options
    lock: ProjectLock
    git_places: list[str]
    left_out: dict[str, str]
    code: str
    # The name of the event that asks it to stop.
    stop: str


@dataclass(frozen=True)
class _Outcome:
    result: JobResult | None
    log: bytes = b""
    # The wheel and its symbols, by name.
    files: dict[str, bytes] = field(default_factory=dict)


def execute(pending: Sequence[Pending], run: RunContext, ended: Callable[[Job, JobResult | None], None]) -> None:
    address = run.options.scheduler
    try:
        client: Any = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MachineError(f"no Dask scheduler answers at {address}", excerpt=str(error)) from None
    with client, suppress(Interrupted):
        if not client.nthreads():
            run.observer.note(f"waiting for a worker to join {address}")
        stop = distributed.Event(f"truewheel-{os.urandom(8).hex()}", client)
        units: dict[object, list[Pending]] = {}
        for it in pending:
            units.setdefault(it.job.configs if it.job.may_share_wheel else it.job.name, []).append(it)
            run.observer.step(it.job.name, "on the cluster")
        sources = {key: client.submit(bytes, _pack(it.filled()), pure=False) for key, it in run.snapshots.items()}
        futures = {}
        for unit in units.values():
            source, key = sources[unit[0].job.settings.include_ignored], f"{unit[0].job.name}-{stop.name}"
            futures[client.submit(_work, _task(unit, run, stop.name), source, key=key)] = [it.job for it in unit]

        def cancel() -> None:
            stop.set()
            client.cancel(list(futures))

        with run.token.stopping(cancel):
            for future in distributed.as_completed(futures, loop=client.loop):
                for job, outcome in zip(futures[future], _outcomes(future, futures[future], run), strict=True):
                    ended(job, _receive(job, outcome, run))


def _task(unit: Sequence[Pending], run: RunContext, stop: str) -> _Task:
    snapshot, lock = run.snapshot(unit[0].job), _pins(run, [it.job for it in unit])
    sent = [Pending(replace(job, indexes=run.pins.for_one_job(job).pypi.indexes_to_send()), why) for job, why in unit]
    places = list((snapshot.checkout or snapshot).git_objects)
    return _Task(sent, list(run.plan.may_fail), run.options, lock, places, snapshot.left_out, own_code(), stop)


def _pins(run: RunContext, jobs: Sequence[Job]) -> ProjectLock:
    """The project's lock, and then whatever else this machine would build with, so that the bytes are the same."""
    lock = run.pins.lock or ProjectLock(VERSION, jobs[0].project)
    if run.options.locked:
        return lock
    remembered = [run.pins.for_one_job(job).remembered(str(job.python)) for job in jobs]
    built_in = ProjectLock(VERSION, lock.project, toolchains=tuple(map(toolchains.read_lock, toolchains.names())))
    return reduce(ProjectLock.before, [lock, *remembered, built_in])


def _pack(snapshot: Snapshot) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as tar:
        tar.add(snapshot.folder, "source")
        if snapshot.checkout:
            tar.add(snapshot.checkout.folder, "checkout")
        for number, folder in enumerate((snapshot.checkout or snapshot).git_objects.values()):
            tar.add(folder, f"objects{number}")
    return packed.getvalue()


def _outcomes(future: Any, jobs: Sequence[Job], run: RunContext) -> list[_Outcome]:
    try:
        outcomes, sent = future.result()
    except Exception as caught:
        error = Interrupted() if run.observer.token.cancelled else caught
        if not isinstance(error, Interrupted | MachineError):
            error = MachineError(f"the cluster could not run it: {type(caught).__name__}: {caught}")
        ending = Cancelled() if run.token.cancelled and not run.observer.token.cancelled else Failure.of(error, "start")
        return [_Outcome(JobResult(it, Path(), (ending,), may_fail=it.name in run.plan.may_fail)) for it in jobs]
    # A worker's clock may differ from this one.
    return [replace(it, result=it.result and it.result.shifted(time.time() - sent)) for it in outcomes]


def _receive(job: Job, outcome: _Outcome, run: RunContext) -> JobResult | None:
    if not (result := outcome.result):
        return None
    with replacing(run.log(job)) as partial:
        partial.write_bytes(outcome.log)
    if wheel := result.wheel:
        run.pins.for_one_job(job).remember(result.pins)
        with run.store.scratch() as scratch:
            for name, content in outcome.files.items():
                (scratch / Path(name).name).write_bytes(content)
            wheel = run.delivery.deliver(job, scratch / wheel.path.name, scratch)
    return replace(result, job=job, log=run.log(job), wheel=wheel)


def _work(task: _Task, source: bytes) -> tuple[list[_Outcome], float]:
    """This runs on a worker, with the worker's own store and sandbox."""
    if task.code != own_code():
        raise MachineError("a worker has another truewheel than this one", hint="install the same version on each")
    observer, done = Observer(), threading.Event()
    stop: Any = distributed.Event(task.stop, distributed.get_client())

    def watch() -> None:
        while not done.wait(0.5):
            if stop.is_set():
                observer.token.cancel()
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
        jobs = [it.job for it in task.pending]
        for job in jobs:
            guard_secrets(job.settings, job.private_variables)
            guard_passed(job.passed)
        snapshot = Snapshot(scratch / "source", objects, task.left_out)
        if (scratch / "checkout").exists():
            snapshot = replace(snapshot, git_objects={}, checkout=replace(snapshot, folder=scratch / "checkout"))
        snapshots = {jobs[0].settings.include_ignored: snapshot}
        cores = max(1, usable_cores() // distributed.get_worker().state.nthreads)
        options = replace(task.options, cores=cores, keeps_failures=False, notes_lock_gaps=False)
        run = new_context(RunPlan(jobs, task.may_fail), options, task.lock, snapshots, store, scratch)
        outcomes = []
        for job, reason in task.pending:
            wheel = (result := run_job(job, run, reason)) and result.wheel
            made = {wheel.path.name: wheel.path, **gather_symbols(wheel)} if wheel else {}
            files = {name: path.read_bytes() for name, path in made.items()}
            outcomes.append(_Outcome(result, result.log.read_bytes() if result else b"", files))
        return outcomes
