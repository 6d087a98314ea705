"""An image of the locked toolchain that cibuildwheel accepts in place of a manylinux image."""

import marshal
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.fetch.pins import Pins
from truewheel.files import digest, writing
from truewheel.guest import paths, protocol
from truewheel.observer import Observer
from truewheel.pipeline.lock import find_lock
from truewheel.pipeline.options import Options
from truewheel.plan import commands, flags
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.sandbox import image
from truewheel.sandbox.choose import open_sandbox
from truewheel.sandbox.interface import Root, Tree
from truewheel.sandbox.session import Place, Session, write_etc
from truewheel.source.project import is_project, open_project
from truewheel.stages.provision import Provisioner
from truewheel.store.disk import Store

_PYTHONS = "/opt/python"
# cibuildwheel runs its own helpers with this one, whatever its version.
_UTILITY_PYTHON = f"{_PYTHONS}/cp39-cp39"


def make_image(
    options: Options, tag: str, file: Path | None, observer: Observer, adjust: Callable[[Root], Root] = lambda it: it
) -> tuple[str, list[Job]]:
    """Load it into Docker, or write it to `file`. Returns its tag, and a job for each Python that it holds."""
    store = Store(observer)
    with store.scratch() as scratch, tempfile.TemporaryFile(buffering=0) as log:
        source = options.source
        if source == Path() and not is_project(source):
            (source := scratch / "empty").mkdir()
            (source / "pyproject.toml").touch()
        project = open_project(source, scratch / "sdist")
        jobs = plan_jobs(project, options.configs, options.pythons, tests=False, default_all=True)
        if jobs[0].settings.sanitizers:
            raise SettingsError("an image cannot have 'sanitizers', since cibuildwheel's tests would not load them")
        if len({job.settings.glibc for job in jobs}) > 1:
            raise SettingsError("an image has one glibc, and these Pythons have several", hint="choose with --python")
        pins = Pins(store, find_lock(project), locked=False, offline=options.offline, refresh=False)
        sandbox = open_sandbox(options.sandbox if file else "docker", store, offline=options.offline)
        session = Session("image", sandbox, scratch, log, observer)
        root = adjust(image_root(jobs, Provisioner(store, pins.for_one_job(jobs[0])), session))
        platform = jobs[0].target.platform_tag(jobs[0].settings.glibc)
        tag = tag or f"truewheel:{platform}-{jobs[0].label}".removesuffix("-")
        if file:
            with writing(file) as output:
                output.writelines(image.archive(root, tag, [], session.folder(), observer))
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


def image_root(jobs: Sequence[Job], provisioner: Provisioner, session: Session) -> Root:
    places = [provisioner.build_place(session, job) for job in jobs]
    job, first = jobs[0], places[0]
    environments = [
        provisioner.frontend_for_target(session, job, place.root, f"{_PYTHONS}/cp3{job.python.minor}-{job.python.abi}")
        for job, place in zip(jobs, places, strict=True)
    ]
    parts = dict.fromkeys(part for place in places for part in place.root.parts)
    variables = commands.toolchain_variables(job) | {"HOME": "/root", "LANG": "C.UTF-8"}
    variables["TRUEWHEEL_STRIP"] = "1" if job.settings.strip else ""
    layers = (*parts, *first.trees, *environments, _system_files(job, first, provisioner.store, session))
    return replace(first.root, parts=layers, variables=tuple(variables.items()), architecture=job.target.docker_name)


def _system_files(job: Job, place: Place, store: Store, session: Session) -> Tree:
    """What a sandbox is given afresh for each call, and what the compiler wrapper needs."""
    python = paths.part(job.python.part)
    links = {
        _UTILITY_PYTHON: python,
        paths.VENV: python,
        f"{paths.LOCAL}/bin/auditwheel": f"{paths.TOOLS}/auditwheel",
    }
    wrapper = flags.wrapper_settings(job, in_image=True)
    libraries = ["/lib64", *flags.runtime_library_folders(job)]

    def fill(folder: Path) -> None:
        def at(path: str) -> Path:
            (inside := folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            return inside

        for name in ("/etc", "/root", "/tmp", paths.COMPILES):
            at(name).mkdir()
        for link, target in links.items():
            at(link).symlink_to(target)
        at(paths.COMPILER).write_bytes(marshal.dumps(dict(wrapper), 4))
        write_etc(folder / "etc", 0, 0, place.preloads)
        at("/etc/ld.so.conf").write_text("".join(f"{path}\n" for path in libraries))
        index = ["/sbin/ldconfig", "-X", "-f", f"{paths.JOB}/ld.so.conf", "-C", f"{paths.JOB}/ld.so.cache"]
        session.call(place, protocol.Run([index]), [Tree(folder / "etc", paths.JOB, writable=True)])

    name = digest(place.root.skeleton.name, links, wrapper, libraries)
    return Tree(store.ensure("image-files", name, fill), "/")
