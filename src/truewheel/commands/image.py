"""`truewheel toolchain image`: the locked toolchain, for cibuildwheel to build in."""

import tarfile
from collections.abc import Callable
from pathlib import Path

from truewheel.cancellation import TimeLimit
from truewheel.errors import SettingsError
from truewheel.fetch.pins import Pins
from truewheel.files import writing
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.plan.lock import find_lock
from truewheel.roots.image import image_root
from truewheel.roots.installer import Installer
from truewheel.sandbox import image
from truewheel.sandbox.choose import open_sandbox
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.interface import Root
from truewheel.source.project import is_project, open_project
from truewheel.store.disk import Store


def make_image(
    options: Options, tag: str, file: Path | None, observer: Observer, adjust: Callable[[Root], Root] = lambda it: it
) -> tuple[str, list[Job]]:
    """Load it into Docker, or write it to `file`. Returns its tag, and a job for each Python that it holds."""
    store = Store(observer)
    with store.scratch() as scratch:
        source = options.source
        if source == Path() and not is_project(source):
            (source := scratch / "empty").mkdir()
            (source / "pyproject.toml").touch()
        project = open_project(source, scratch / "sdist")
        jobs = plan_jobs(project, options.configs, options.pythons, tests=False, default_all=True)
        if jobs[0].settings.sanitizers:
            raise SettingsError("an image cannot have 'sanitizers', since cibuildwheel's tests would not load them")
        if len({job.target for job in jobs}) > 1:
            raise SettingsError(
                f"an image has one {jobs[0].target.libc.name}, and these Pythons have several",
                hint="choose with --python",
            )
        pins = Pins(store, find_lock(project), locked=False, offline=options.offline, refresh=False)
        sandbox = open_sandbox(options.sandbox if file else "docker", store, offline=options.offline)
        guest = GuestClient(sandbox, scratch, time_limit=TimeLimit(0, observer.token))
        root = adjust(image_root(jobs, Installer(store, pins.for_one_job(jobs[0]), guest)))
        tag = tag or f"truewheel:{jobs[0].target.tag}-{jobs[0].label}".removesuffix("-")
        if file:
            with writing(file) as output:
                output.writelines(image.archive(root, tag, {}, guest.folder(), observer))
        else:
            from truewheel.sandbox.docker import Docker

            assert isinstance(sandbox, Docker)
            sandbox.name_image(root, tag)
    return tag, jobs


def is_own_image(file: Path) -> bool:
    try:
        with tarfile.open(file, "r:") as tar:
            config = tar.extractfile("config.json")
            return bool(config and image.LAYERS_LABEL.encode() in config.read(1 << 20))
    except (tarfile.TarError, KeyError):
        return False
