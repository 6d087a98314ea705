"""`truewheel shell`: a job's sandbox, for a person."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from truewheel.errors import SettingsError, TruewheelError
from truewheel.guest import protocol
from truewheel.observer import Observer
from truewheel.pipeline.lock import find_lock
from truewheel.pipeline.options import Options
from truewheel.pipeline.scenes import Scenes
from truewheel.pipeline.workshop import open_workshop
from truewheel.plan.jobs import plan_jobs
from truewheel.results import JobResult
from truewheel.sandbox.session import Scene, Session
from truewheel.source.project import open_project
from truewheel.store.disk import Store


@dataclass(frozen=True)
class Shell:
    session: Session
    scene: Scene

    def run(self, command: Sequence[str], terminal: Sequence[int], stdin: int, output: Callable[[bytes], None]) -> int:
        """`terminal` is its rows and columns, or empty for none. Returns the command's exit status."""
        scene = self.scene
        request = protocol.Interact(
            scene.folder, scene.variables, scene.assignments, scene.library_folders, command, terminal
        )
        return self.session.call(scene.place, request, scene.trees, stdin=stdin, output=output).status


@contextmanager
def open_shell(options: Options, observer: Observer, *, fresh: bool) -> Iterator[Shell]:
    store = Store(observer)
    with store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        job, *others = plan_jobs(project, options.configs, options.pythons)
        if others:
            raise SettingsError("a shell is for one job", hint=f"choose its Python, as in --python {job.python}")
        for note in job.notes:
            observer.note(note)
        lock = find_lock(project, required=options.locked)
        workshop = open_workshop(project, [job], options, lock, store, scratch)
        kept = None if fresh else Scenes(store, options.source).find(job)
        with workshop.attempt(result := JobResult(job, scratch / "log"), timed=False) as supply:
            if not kept:
                supply.run_backend(supply.new_build(workshop.snapshot(job)), "copy")
            observer.ended(job.name, "as it was when it failed" if kept else "ready, with nothing built yet")
            scene = kept or supply.session.scene
            assert scene
            yield Shell(supply.session, scene)
        if failure := result.failure:
            error = TruewheelError(failure.message, hint=failure.hint, excerpt=failure.excerpt)
            error.exit_status = failure.exit_status
            raise error
