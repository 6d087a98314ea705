"""`truewheel shell`: a job's sandbox, for a person."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from truewheel.errors import JobError, SettingsError, TruewheelError
from truewheel.guest import messages
from truewheel.observer import Observer
from truewheel.pipeline.attempt import JobContext, attempt
from truewheel.pipeline.backend import open_tree, run_backend
from truewheel.pipeline.context import RunPlan, new_context, take_snapshots
from truewheel.pipeline.failed import FailedSandboxes
from truewheel.pipeline.options import Options
from truewheel.pipeline.replay import replaying
from truewheel.plan.hooks import mentions_manager
from truewheel.plan.jobs import Job
from truewheel.plan.lock import find_lock
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.interface import SandboxState
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store


@dataclass(frozen=True)
class Shell:
    guest: GuestClient
    state: SandboxState

    def run(self, command: Sequence[str], terminal: Sequence[int], stdin: int, output: Callable[[bytes], None]) -> int:
        """`terminal` is its rows and columns, or empty for none. Returns the command's exit status."""
        request = messages.Interact(self.state.shell, command, terminal)
        return replace(self.guest, output=output).call(self.state.root, request, self.state.trees, stdin)


@contextmanager
def open_shell(options: Options, observer: Observer, *, fresh: bool) -> Iterator[Shell]:
    store, options = Store(observer), replace(options, timeout="0", keeps_failures=False)
    with store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        job, *others = options.plan_jobs(project)
        if others:
            raise SettingsError("a shell is for one job", hint=f"choose its Python, as in --python {job.python}")
        lock = find_lock(project, required=options.locked)
        run = new_context(RunPlan([job]), options, lock, take_snapshots(project, [job], store, scratch), store, scratch)
        kept = None if fresh else FailedSandboxes(store, options.source).find(job)
        with attempt(job, run) as context:
            if not kept:
                tree = open_tree(replace(context, job=_with_packages(context, project)))
                run_backend(context, tree, messages.Prepare(tree.shell, tree.backend))
            observer.ended(job.name, "as it was when it failed" if kept else "ready, with nothing built yet")
            state = kept or context.guest.state
            assert state
            yield Shell(context.guest, state)
        if failure := context.result().failure:
            error = TruewheelError(failure.message, hint=failure.hint, excerpt=failure.excerpt)
            error.exit_status = failure.exit_status
            raise error


def _with_packages(context: JobContext, project: Project) -> Job:
    """Only running the hooks tells all that they install. A shell is wanted most when they fail."""
    job = context.job

    def run_hooks(context: JobContext) -> None:
        nonlocal job
        job, tree = job.installing(context.job.installs), open_tree(context)
        run_backend(context, tree, messages.GetRequires(tree.shell, tree.backend))

    if mentions_manager(project, f"{job.settings.before_all}\n{job.settings.before_build}"):
        with suppress(JobError):
            replaying(context, "build", run_hooks)
    return job
