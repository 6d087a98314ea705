"""Running a project's tests against its installed wheel."""

import json
import marshal
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path

from .. import messages, paths, protocol, proxy, relay
from ..artifacts import gather
from ..shadows import find_origins, find_shadows, remove_metadata
from ..shell import StepFailed, copy_tree, describe_status, evaluate, only_wheel, run_command, step, variables
from ..systems import System, site_packages, system_of
from ..terminal import Command
from ..wrapper.compiles import set_up_wrapper
from .install import install_wheel

# The shell does nothing for it but start pytest, which reads no file of the project's until its plugins are loaded.
_ONLY_PYTEST = re.compile(r"(python3? (-m ?)?)?pytest( [\w ./=:,@+'\"-]*)?")
_GATE = f"{paths.STARTUP}/gate"
_ahead: list[Command] = []


def get_ready(request: messages.Test, *, is_early: bool) -> None:
    copy_tree(paths.VENV_TEMPLATE, paths.VENV)
    # Python 3.15 complains of a folder on its path that does not exist.
    os.makedirs(paths.STARTUP)
    os.makedirs(paths.TEST_FOLDER)
    shell, steering = request.shell, request.steering
    is_plain = not (request.before_test or request.coverage or (steering and steering["debugger"]))
    is_settled = not any(re.search(r"\$\(|`", word) or name.startswith("PYTHON") for name, word in shell["assignments"])
    if is_early and is_plain and is_settled and shell["system"] == "linux" and _ONLY_PYTEST.fullmatch(request.command):
        os.mkfifo(_GATE)
        _turn_hooks_on(request, set(), {"gate": _GATE})
        _ahead.append(_start(request, variables(shell, "/")))


def run(request: messages.Test) -> None:
    try:
        _run(request)
    finally:
        gather(request.artifacts, [request.shell["folder"], paths.TEST_FOLDER])


def _run(request: messages.Test) -> None:
    copy_tree(paths.SOURCE, paths.PROJECT)
    if os.path.isdir(paths.CHECKOUT):
        # Its status tells only of a link in the checkout that is a folder in the sdist.
        subprocess.run(["cp", "-R", "-T", "--update=none", "--preserve=mode,timestamps", paths.CHECKOUT, paths.PROJECT])
    if request.compiler:
        set_up_wrapper(request.compiler)
    env = evaluate(request.shell)
    if request.before_test:
        step("before-test")
        run_command(request.before_test, request.shell["folder"], proxy.through_proxy(env))
        step("test")
    # The tests of a networking library would notice a proxy.
    env = proxy.through_proxy(env) if proxy.hosts else env

    wheel, packages = only_wheel(paths.WHEELS), site_packages(paths.VENV)
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()}
        # A Python that has started would not see these.
        if _ahead and (
            _ahead[0].env != env or any(it.endswith((".pth", ".data")) or (packages / it).exists() for it in tops)
        ):
            _ahead.pop().kill()
        install_wheel(wheel, paths.VENV, system := system_of(request.shell["system"]))
        remove_metadata(Path(paths.PROJECT), archive)
        shadows = set(find_shadows(Path(paths.PROJECT), archive))
    origins = find_origins(shadows, packages) if request.coverage or request.artifacts else {}
    Path(paths.ORIGINS).write_text(json.dumps(origins))
    _copy_sources(request, shadows)

    counted = [system.path(packages / it) + ("/*" if (packages / it).is_dir() else "") for it in sorted(tops)]
    _turn_hooks_on(request, shadows, {"counted": counted} if request.coverage else {})
    try:
        if request.command:
            _run_command(request, env)
        for name, command in request.afterwards.items():
            step(name)
            run_command(command, request.shell["folder"], env)
    finally:
        if request.coverage:
            script = [f"{paths.GUEST}/hooks/python_lines.py", paths.ORIGINS, paths.PYTHON_LINES, paths.TEST_REPORTS]
            folders = [paths.TEST_FOLDER, request.shell["folder"]]
            subprocess.run([f"{paths.VENV}/bin/python", *map(system.path, script + folders)], env=env, cwd="/")
    steering = request.steering
    if (
        steering
        and steering["arguments"]
        and not (steering["is_unnamed"] or Path(paths.TEST_REPORTS, "steered").exists())
    ):
        raise StepFailed("the command ran neither pytest nor unittest's main, so nothing took the arguments")


def _copy_sources(request: messages.Test, shadows: set[Path]) -> None:
    for source in request.sources:
        origin, destination = Path(request.shell["folder"], source), Path(paths.TEST_FOLDER, source)
        if not origin.exists():
            raise StepFailed(f"'test-sources' names {source}, which the copy of the project does not hold")
        destination.parent.mkdir(parents=True, exist_ok=True)
        copy_tree(str(origin := origin.resolve()), str(destination))
        copied = [it.relative_to(origin) for it in shadows if it.is_relative_to(origin)]
        shadows.update(destination.resolve() / it for it in copied)


def _start(request: messages.Test, env: Mapping[str, str]) -> Command:
    size, takes_input = (it["terminal"], it["takes_input"]) if (it := request.steering) else ((), False)
    return Command(["/bin/sh", "-c", request.command], paths.TEST_FOLDER, env, size, takes_input=takes_input)


def _run_command(request: messages.Test, env: Mapping[str, str]) -> None:
    print(f"$ {request.command}", flush=True)
    if _ahead:
        # With both ends, so that this need not wait for a reader, and a late one still finds the byte.
        os.write(os.open(_GATE, os.O_RDWR), b"+")
    if status := (_ahead.pop() if _ahead else _start(request, env)).wait(relay.typed.get):
        raise StepFailed(f"the command {describe_status(status)}")


def _turn_hooks_on(request: messages.Test, shadows: set[Path], more: Mapping[str, object]) -> None:
    system = system_of(request.shell["system"])
    library = Path(paths.CRASHES, "crashes.so")
    settings = {**more, "steering": request.steering, "crashes": library.exists() and system.path(library)}
    settings["rewritten"] = os.path.isdir(paths.REWRITTEN) and system.path(paths.REWRITTEN)
    is_first = not os.path.exists(paths.TEST_REPORTS)
    line = write_hooks(paths.STARTUP, paths.TEST_REPORTS, shadows, system, settings)
    if is_first:
        # Not as sitecustomize, which a project may have of its own.
        with (site_packages(paths.VENV) / "truewheel.pth").open("a") as file:
            file.write(line)


def write_hooks(folder: str, reports: str, shadows: set[Path], system: System, more: Mapping[str, object]) -> str:
    """Returns the line of Python that turns them on."""
    if not os.path.exists(reports):
        os.makedirs(reports)
        for file, name in (protocol.TEST_HOOKS | {system.PARENTS: "parents"}).items():
            shutil.copy(Path(__file__).parents[1] / f"hooks/{file}.py", f"{folder}/_truewheel_{name}.py")
    settings = (system.path(reports), system.path(f"{paths.PARTS}/"), frozenset(map(system.path, shadows)), dict(more))
    # A Python that was started ahead may be reading it.
    Path(folder, "partial").write_bytes(marshal.dumps(settings, 4))
    Path(folder, "partial").rename(Path(folder, "tests"))
    return f"import _truewheel_tests; _truewheel_tests.install({system.path(f'{folder}/tests')!r})\n"
