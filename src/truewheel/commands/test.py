"""`truewheel test`: building what has changed and running the tests, once or at each save."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from truewheel.cancellation import CancelToken
from truewheel.errors import SettingsError, TruewheelError, explained
from truewheel.files import digest, remove_tree
from truewheel.locks.model import ProjectLock
from truewheel.observer import Observer
from truewheel.pipeline.context import RunContext, RunPlan, Snapshots, new_context, survey_source
from truewheel.pipeline.options import Options
from truewheel.pipeline.reuse import describe_job
from truewheel.pipeline.run import plan_stack, recording, run_jobs
from truewheel.pipeline.staleness import checked_lock
from truewheel.plan.debugger import check_debugger
from truewheel.results import Run
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store

# In milliseconds: the pause that ends a save, and the longest wait for one.
_QUIET, _LONGEST_SAVE = 15, 300
_RECIPES = ("pyproject.toml", "setup.py", "setup.cfg")


@dataclass(frozen=True)
class _State:
    """The project at one moment."""

    # When someone began to look at it.
    time: float
    # It differs with anything that a run depends on.
    key: str
    folders: Sequence[str]
    found: tuple[Project, RunPlan, ProjectLock | None, Snapshots] | TruewheelError
    # What the files that steer a backend hold.
    recipe: Sequence[str] = ()


@dataclass
class _Session:
    options: Options
    reports: Path
    store: Store
    scratch: Path
    # Of the first run, whose sandbox and clients the later ones take over.
    first: RunContext | None = None
    running: CancelToken = field(default_factory=CancelToken)

    def look(self, earlier: _State | None = None) -> _State:
        start, options = time.time(), self.options
        try:
            project = open_project(options.source, self.scratch / "sdist")
            plan = _with_tests(plan_stack(options, project), options)
            lock = checked_lock(project, plan.jobs, locked=options.locked)
            snapshots = survey_source(project, plan.jobs, self.store, self.scratch, [self.reports])
        except (TruewheelError, OSError) as caught:
            # While the person is watching, the next save may mend it.
            error = explained(caught)
            return _State(start, error.message, earlier.folders if earlier else [str(options.source)], error)
        key = digest([describe_job(job) for job in plan.jobs], [it.describe() for it in snapshots.values()])
        folders = {folder for it in snapshots.values() if it.survey for folder in it.survey.folders()}
        folders |= {str(Path(it).absolute().parent) for it in options.configs if it.endswith(".toml")}
        return _State(start, key, sorted(folders), (project, plan, lock, snapshots), list(map(project.text, _RECIPES)))

    def run(self, state: _State, *, is_first: bool) -> Run:
        with recording(self.options, self.reports, 0 if is_first else state.time) as run:
            if isinstance(state.found, TruewheelError):
                raise state.found
            project, plan, lock, snapshots = state.found
            run.tree = None if project.archive else project.tree
            context = new_context(
                plan, self.options, lock, snapshots, self.store, self.scratch, logs=self.reports / "logs"
            )
            first = self.first = self.first or context
            run_jobs(
                run, replace(context, sandbox=first.sandbox, guests=first.guests, token=self.running, project=project)
            )
        return run

    def warm_up(self) -> None:
        # The folders themselves stay, since the sandboxes that are about to start will see them being filled.
        for path in [path for folder in self.scratch.glob("source*") for path in folder.iterdir()]:
            remove_tree(path)
        if self.first:
            self.first.guests.warm_up()

    def close(self) -> None:
        if self.first:
            self.first.guests.close()


def _with_tests(plan: RunPlan, options: Options) -> RunPlan:
    if not (jobs := [job for job in plan.jobs if job.runs_tests]):
        is_skipped = any(job.settings.test_command for job in plan.jobs)
        reason = "'test-skip' leaves out this build" if is_skipped else "the project has no 'test-command'"
        hint = "" if is_skipped else 'set test-command = "pytest {project}/tests" and test-requires in [tool.truewheel]'
        raise SettingsError(f"there is nothing to run: {reason}", hint=hint)
    for job in jobs if options.trial and options.trial.has_debugger else ():
        check_debugger(job)
    return replace(plan, jobs=jobs)


def run_tests(options: Options, reports: Path, observer: Observer) -> Run:
    store = Store(observer)
    with store.scratch() as scratch, closing(_Session(options, reports, store, scratch)) as session:
        session.running = CancelToken(observer.token)
        return session.run(session.look(), is_first=True)


def watch_tests(options: Options, reports: Path, observer: Observer, show: Callable[[Run], object]) -> None:
    """Until it is interrupted. A save ends the run before it, unless that is in a debugger."""
    if not options.source.is_dir():
        raise SettingsError(f"--watch needs a project's folder, and {options.source} is none")
    store, over = Store(observer), CancelToken(observer.token)
    with (
        store.scratch() as scratch,
        closing(_Session(options, reports, store, scratch)) as session,
        ThreadPoolExecutor(1) as pool,
    ):
        state, is_first = session.look(), True
        try:
            while True:
                session.running = CancelToken(observer.token)
                following = pool.submit(_next_state, session, state, session.running, over)
                run = session.run(state, is_first=is_first)
                observer.token.check()
                session.warm_up()
                show(run)
                earlier, state, is_first = state, following.result(), False
                # A sandbox that was started ahead does not ask the backend again what it requires.
                if state.recipe != earlier.recipe:
                    session.close()
        finally:
            over.cancel()


def _next_state(session: _Session, state: _State, running: CancelToken, over: CancelToken) -> _State:
    while True:
        for _ in _saves(state.folders, over):
            if (now := session.look(state)).key != state.key:
                if not (session.options.trial and session.options.trial.is_interactive):
                    running.cancel()
                return now
            if now.folders != state.folders:
                state = now
                break


def _saves(folders: Sequence[str], over: CancelToken) -> Iterator[None]:
    """Also once at the start, for whatever was saved before the watching began."""
    import watchfiles

    changes = watchfiles.watch(
        *(folder for folder in folders if Path(folder).is_dir()),
        watch_filter=watchfiles.DefaultFilter(ignore_dirs=()),
        step=_QUIET,
        debounce=_LONGEST_SAVE,
        rust_timeout=_LONGEST_SAVE,
        yield_on_timeout=True,
        recursive=False,
        ignore_permission_denied=True,
    )
    with closing(changes):
        for number, changed in enumerate(changes):
            over.check()
            if changed or not number:
                yield
