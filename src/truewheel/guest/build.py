"""From a copy of the source to a repaired wheel."""

import codecs
import marshal
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Literal

import build
from packaging.requirements import Requirement

from . import paths, protocol, sdist
from .compiles import read_compiles
from .cross import describe_target
from .install import site_packages
from .repair import repair
from .shell import StepFailed, copy_tree, describe_status, epoch, evaluate, index_libraries, run_command, step


def run(request: protocol.Build, reply: protocol.Reply) -> None:
    try:
        _run(request, reply)
    except build.BuildBackendException as error:
        if isinstance(error.exception, subprocess.CalledProcessError):
            raise StepFailed(f"the build backend {describe_status(error.exception.returncode)}") from None
        print(getattr(error.exception, "traceback", ""), flush=True)
        raise StepFailed(str(error)) from None
    except build.BuildException as error:
        raise StepFailed(str(error)) from None
    finally:
        reply.compiles = read_compiles()


def _run(request: protocol.Build, reply: protocol.Reply) -> None:
    if not request.resume:
        _prepare(request)
    index_libraries(request.library_folders)
    env = evaluate(request.variables, request.assignments, request.project)
    if cross := request.startup.get("cross"):
        describe_target(cross["machine"], cross["prefix"], env["PATH"])
    if request.goal == "copy":
        return
    if not request.resume and request.hooks:
        for name, command in request.hooks.items():
            step(name)
            run_command(command, request.project, env)
            index_libraries(request.library_folders)
        # The tests may need what the hooks made, but nothing that the backend makes.
        # On these glibcs, cp fails on a folder that it may not write to.
        subprocess.run(["find", paths.PROJECT, "-type", "d", "!", "-perm", "-u+w", "-exec", "chmod", "u+w", "{}", "+"])
        copy_tree(paths.PROJECT, paths.AFTER_HOOKS)
        # A `$(...)` may ask a program that the hooks have just installed.
        env = evaluate(request.variables, request.assignments, request.project)

    reply.values = {name: os.fsencode(env[name]).decode(errors="replace") for name, _ in request.assignments}

    def call_hook(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        argv = [cmd[0], str(Path(__file__).with_name("backend.py")), *cmd[1:]]
        subprocess.run(argv, cwd=cwd, env={**env, **(extra_environ or {})}, check=True)

    Path(paths.IN_HOOKS).unlink(missing_ok=True)
    step("build")
    builder = build.ProjectBuilder(request.package, f"{paths.VENV}/bin/python", call_hook)
    kind: Literal["sdist", "wheel"] = "sdist" if request.goal == "sdist" else "wheel"
    if not request.resume:
        asked = list(_applying(builder.get_requires_for_build(kind, request.config_settings)))
        if request.goal == "requirements" or not all(map(_is_installed, asked)):
            reply.backend_requires = list(map(str, asked))
            return
    if request.goal == "metadata":
        reply.metadata = _metadata(builder, request)
        # A project that can make no sdist can still be locked.
        with suppress(build.BuildBackendException):
            reply.sdist_requires = list(
                map(str, _applying(builder.get_requires_for_build("sdist", request.config_settings)))
            )
        return
    if kind == "sdist":
        sdist.repack(Path(builder.build(kind, paths.RAW_WHEEL, request.config_settings)), epoch(env), **request.sdist)
        return
    destination = paths.FINAL_WHEEL if request.goal == "dependency" else paths.RAW_WHEEL
    wheel = Path(builder.build("wheel", destination, request.config_settings))
    if request.goal == "wheel":
        step("repair")
        repair(wheel, protocol.Repair(**request.repair), env)


def _prepare(request: protocol.Build) -> None:
    copy_tree(paths.SOURCE, paths.PROJECT)
    os.makedirs(paths.COMPILES)
    Path(paths.COMPILER).write_bytes(marshal.dumps(dict(request.compiler)))
    Path(paths.IN_HOOKS).touch()
    Path(paths.OWN_CORE).touch()
    _write_startup(request.startup)
    in_git = Path(paths.PROJECT, ".git").is_dir()
    if in_git:
        # Until git has compared contents, its plumbing commands call every copied file modified.
        subprocess.run(["git", "update-index", "-q", "--refresh"], cwd=paths.PROJECT, capture_output=True)

    # Some editors save a byte-order mark, which every backend's TOML parser refuses.
    pyproject = Path(request.package, "pyproject.toml")
    if pyproject.is_file() and (content := pyproject.read_bytes()).startswith(codecs.BOM_UTF8):
        if in_git and subprocess.run(["git", "diff", "--quiet", pyproject], cwd=request.package).returncode == 0:
            subprocess.run(["git", "update-index", "--assume-unchanged", pyproject], cwd=request.package)
        pyproject.write_bytes(content.removeprefix(codecs.BOM_UTF8))
        os.utime(pyproject, (protocol.EPOCH, protocol.EPOCH))


def _write_startup(modules: Mapping[str, object]) -> None:
    os.makedirs(paths.STARTUP)
    for name in modules:
        shutil.copy(f"{paths.GUEST}/startup_{name}.py", f"{paths.STARTUP}/_truewheel_{name}.py")
    calls = (f"__import__('_truewheel_{name}').install(**{arguments!r})\n" for name, arguments in modules.items())
    Path(paths.STARTUP, "sitecustomize.py").write_text("".join(calls))


def _applying(texts: Iterable[str]) -> Iterator[Requirement]:
    """Markers are judged here, where a cross build's machine is its target."""
    for text in sorted(texts):
        try:
            requirement = Requirement(text)
        except ValueError:
            raise StepFailed(f"the build backend asks for {text!r}, which is not a requirement") from None
        if not requirement.marker or requirement.marker.evaluate():
            requirement.marker = None
            yield requirement


def _is_installed(requirement: Requirement) -> bool:
    found = metadata.distributions(name=requirement.name, path=[str(site_packages(paths.VENV))])
    return not requirement.extras and any(requirement.specifier.contains(d.version, prereleases=True) for d in found)


def _metadata(builder: build.ProjectBuilder, request: protocol.Build) -> str:
    if folder := builder.prepare("wheel", paths.RAW_WHEEL, request.config_settings):
        return Path(folder, "METADATA").read_text(encoding="utf-8")
    # The hook is optional, and a backend without it has to build.
    wheel = builder.build("wheel", paths.RAW_WHEEL, request.config_settings)
    return next(iter(metadata.distributions(path=[wheel]))).read_text("METADATA") or ""
