"""A root that cibuildwheel accepts in place of one of its own images."""

import marshal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.files import digest
from truewheel.guest import messages, paths
from truewheel.languages.wrapper import wrapper_settings
from truewheel.plan import commands
from truewheel.plan.jobs import Job
from truewheel.pythons import Python
from truewheel.roots.installer import Installer
from truewheel.roots.layouts import build_layout
from truewheel.sandbox.etc import write_etc
from truewheel.sandbox.interface import GuestRoot, Root, Tree

# cibuildwheel runs its own helpers with whatever Python is in this one's folder.
_UTILITY_PYTHON = Python(9)


def image_root(jobs: Sequence[Job], installer: Installer) -> Root:
    """The jobs start with the oldest Python."""
    check_has_image(jobs[0])
    roots = [installer.root(build_layout(job)) for job in jobs]
    job, first = jobs[0], roots[0]
    environments = [
        installer.frontend(job, ready.root, _folder(job.python), job.python_part, job.python.frontend)
        for job, ready in zip(jobs, roots, strict=True)
    ]
    parts = dict.fromkeys(part for ready in roots for part in ready.root.parts)
    variables = commands.toolchain_variables(job) | {"HOME": "/root", **job.machines.build.variables}
    variables["TRUEWHEEL_STRIP"] = "1" if job.settings.strip else ""
    layers = (*parts, *first.trees, *environments, _system_files(job, first, installer))
    return replace(
        first.root, parts=layers, variables=tuple(variables.items()), architecture=job.target.arch.docker_name
    )


def check_has_image(job: Job) -> None:
    if not job.target.has_glibc:
        raise SettingsError(
            f"there is no image for cibuildwheel that builds for {job.target.name}",
            hint="truewheel's own driver builds for it, and a matrix can hand it to plain cibuildwheel",
        )


def _folder(python: Python) -> str:
    return f"/opt/python/cp3{python.minor}-{python.abi}"


def _system_files(job: Job, ready: GuestRoot, installer: Installer) -> Tree:
    """What a sandbox is given afresh for each call, and what the compiler wrapper needs."""
    python = paths.part(job.python.part)
    links = {paths.VENV: python, f"{paths.LOCAL}/bin/auditwheel": f"{paths.TOOLS}/auditwheel"}
    if job.python != _UTILITY_PYTHON:
        links[_folder(_UTILITY_PYTHON)] = python
    wrapper = wrapper_settings(job, in_image=True)
    libraries = ["/lib64", *job.runtime_library_folders]

    def fill(folder: Path) -> None:
        def at(path: str) -> Path:
            (inside := folder / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            return inside

        for name in ("/etc", "/root", "/tmp", paths.COMPILES):
            at(name).mkdir()
        for link, target in links.items():
            at(link).symlink_to(target)
        at(paths.COMPILER).write_bytes(marshal.dumps(dict(wrapper), 4))
        write_etc(folder / "etc", 0, 0, ready.preloads, ready.etc, has_host=False)
        at("/etc/ld.so.conf").write_text("".join(f"{path}\n" for path in libraries))
        index = ["/sbin/ldconfig", "-X", "-f", f"{paths.JOB}/ld.so.conf", "-C", f"{paths.JOB}/ld.so.cache"]
        installer.guest.call(ready, messages.Run([index]), [Tree(folder / "etc", paths.JOB, writable=True)])

    name = digest(ready.root.skeleton.name, links, wrapper, libraries)
    return Tree(installer.store.ensure("image-files", name, fill), "/")
