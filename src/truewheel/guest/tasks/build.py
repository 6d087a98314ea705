"""From a copy of the source to a repaired wheel."""

import codecs
import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import build
from packaging.requirements import Requirement

from .. import messages, paths, protocol
from ..artifacts import gather
from ..backend import is_expected, run_in_python
from ..crates import report_choices
from ..cross import describe_target
from ..environment import is_installed, markers, restore_requirements, update_environment
from ..formats import repairer_of, sdist
from ..proxy import through_proxy
from ..shell import StepFailed, copy_tree, describe_status, epoch, evaluate, index_libraries, run_command, step
from ..systems import system_of
from ..wrapper.compiles import read_compiles, set_up_wrapper
from ..wrapper.entries import trim
from .repair import repair


def run(request: messages.BackendRequest[Any]) -> messages.BackendReply:
    try:
        reply = _run(request)
        if request.backend["compiler"]["rust"]:
            report_choices()
        return reply
    except build.BuildBackendException as error:
        if isinstance(error.exception, subprocess.CalledProcessError):
            raise StepFailed(f"the build backend {describe_status(error.exception.returncode)}") from None
        print(getattr(error.exception, "traceback", ""), flush=True)
        raise StepFailed(str(error)) from None
    except build.BuildException as error:
        raise StepFailed(str(error)) from None
    finally:
        # The host may end the sandbox at any moment.
        (partial := Path(f"{paths.COMPILE_LIST}.partial")).write_text(json.dumps(list(map(asdict, read_compiles()))))
        partial.rename(paths.COMPILE_LIST)
        gather(request.backend["artifacts"], [request.shell["folder"]])
        if cache := request.backend["compiler"]["cache"]:
            trim(cache["folder"])


def _run(request: messages.BackendRequest[Any]) -> messages.BackendReply:
    backend, settings = request.backend, request.backend["config_settings"]
    update_environment()
    if is_first := not os.path.exists(paths.COMPILES):
        _prepare(backend)
    env = evaluate(request.shell)
    if backend["cross"]:
        describe_target(backend["cross"], env["PATH"])
    if isinstance(request, messages.Prepare):
        return messages.BackendReply()
    if is_first and backend["hooks"]:
        _run_hooks(request.shell, backend["hooks"], env)
        # A `$(...)` may ask a program that the hooks have just installed.
        env = evaluate(request.shell)

    def call_hook(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        run_in_python(request, env, cmd[1:], cwd or backend["package"], extra_environ or {})

    Path(paths.IN_HOOKS).unlink(missing_ok=True)
    step("build")
    builder = build.ProjectBuilder(backend["package"], f"{paths.VENV}/bin/python", call_hook)
    if is_first:
        restore_requirements(_applying(builder.build_system_requires, backend))
    if is_first and not is_expected():
        kind: Literal["sdist", "wheel"] = "sdist" if isinstance(request, messages.BuildSdist) else "wheel"
        asked = list(_applying(builder.get_requires_for_build(kind, settings), backend))
        if isinstance(request, messages.GetRequires) or any(it.extras or not is_installed(it) for it in asked):
            return messages.BackendReply(list(map(str, asked)))
    match request:
        case messages.ReadMetadata():
            return _metadata(builder, backend)
        case messages.PeekAtMetadata():
            copy_tree(paths.PROJECT, paths.METADATA_COPY)
            package = Path(paths.METADATA_COPY, Path(backend["package"]).relative_to(paths.PROJECT))
            return _peek(build.ProjectBuilder(package, f"{paths.VENV}/bin/python", call_hook), settings)
        case messages.BuildSdist():
            sdist.repack(Path(builder.build("sdist", paths.RAW_WHEEL, settings)), epoch(env), **request.nightly)
        case messages.BuildWheel():
            if request.repair and not request.repair["plain_tag"]:
                repairer_of(request.repair["format"]).get_ready()
            wheel = Path(builder.build("wheel", paths.RAW_WHEEL if request.repair else paths.FINAL_WHEEL, settings))
            if request.repair:
                step("repair")
                repair(wheel, request.repair, env)
            names = (name for name, _ in request.shell["assignments"])
            return messages.WheelReply(values={it: os.fsencode(env[it]).decode(errors="replace") for it in names})
    return messages.BackendReply()


def _run_hooks(shell: protocol.Shell, hooks: Mapping[protocol.Step, str], env: Mapping[str, str]) -> None:
    for name, command in hooks.items():
        step(name)
        run_command(command, shell["folder"], through_proxy(env))
        index_libraries(shell["library_folders"])
        if os.access(paths.VENV, os.W_OK):
            system_of(shell["system"]).link_programs(paths.VENV)
    # The tests may need what the hooks made, but nothing that the backend makes.
    # The roots' cp fails on a folder that it may not write to.
    subprocess.run(["find", paths.PROJECT, "-type", "d", "!", "-perm", "-u+w", "-exec", "chmod", "u+w", "{}", "+"])
    copy_tree(paths.PROJECT, paths.AFTER_HOOKS)


def _prepare(backend: protocol.Backend) -> None:
    copy_tree(paths.SOURCE, paths.PROJECT)
    set_up_wrapper(backend["compiler"])
    Path(paths.OWN_CORE).touch()
    in_git = Path(paths.PROJECT, ".git").is_dir()
    if in_git:
        # Until git has compared contents, its plumbing commands call every copied file modified.
        subprocess.run(["git", "update-index", "-q", "--refresh"], cwd=paths.PROJECT, capture_output=True)

    # Some editors save a byte-order mark, which every backend's TOML parser refuses.
    pyproject = Path(backend["package"], "pyproject.toml")
    if pyproject.is_file() and (content := pyproject.read_bytes()).startswith(codecs.BOM_UTF8):
        if in_git and subprocess.run(["git", "diff", "--quiet", pyproject], cwd=backend["package"]).returncode == 0:
            subprocess.run(["git", "update-index", "--assume-unchanged", pyproject], cwd=backend["package"])
        pyproject.write_bytes(content.removeprefix(codecs.BOM_UTF8))
        os.utime(pyproject, (protocol.EPOCH, protocol.EPOCH))


def _applying(texts: Iterable[str], backend: protocol.Backend) -> Iterator[Requirement]:
    for text in sorted(texts):
        try:
            requirement = Requirement(text)
        except ValueError:
            raise StepFailed(f"the build backend asks for {text!r}, which is not a requirement") from None
        if not requirement.marker or requirement.marker.evaluate(markers() | backend["markers"]):
            requirement.marker = None
            yield requirement


def _peek(builder: build.ProjectBuilder, settings: Mapping[str, Any]) -> messages.MetadataReply:
    # The build itself tells of any failure, unless that is for the copy's other path.
    with suppress(build.BuildBackendException):
        if folder := builder.prepare("wheel", f"{paths.METADATA_COPY}-out", settings):
            return messages.MetadataReply(metadata=Path(folder, "METADATA").read_text(encoding="utf-8"))
    return messages.MetadataReply()


def _metadata(builder: build.ProjectBuilder, backend: protocol.Backend) -> messages.MetadataReply:
    settings = backend["config_settings"]
    if folder := builder.prepare("wheel", paths.RAW_WHEEL, settings):
        text = Path(folder, "METADATA").read_text(encoding="utf-8")
    else:
        # The hook is optional, and a backend without it has to build.
        wheel = builder.build("wheel", paths.RAW_WHEEL, settings)
        text = next(iter(metadata.distributions(path=[wheel]))).read_text("METADATA") or ""
    for_sdist = []
    # A project that can make no sdist can still be locked.
    with suppress(build.BuildBackendException):
        for_sdist = list(map(str, _applying(builder.get_requires_for_build("sdist", settings), backend)))
    return messages.MetadataReply(metadata=text, sdist_requires=for_sdist)
