"""Running a project's tests against its installed wheel."""

import marshal
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

from .. import paths, protocol, proxy
from ..shadows import find_shadows, remove_metadata
from ..shell import StepFailed, copy_tree, evaluate, only_wheel, run_command, step
from ..systems import System, site_packages, system_of
from ..wrapper.compiles import set_up_wrapper
from .install import install_wheel


def run(request: protocol.Test) -> None:
    copy_tree(paths.VENV_TEMPLATE, paths.VENV)
    # Python 3.15 complains of a folder on its path that does not exist.
    os.makedirs(paths.STARTUP)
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

    wheel = only_wheel(paths.WHEELS)
    install_wheel(wheel, paths.VENV, system := system_of(request.shell["system"]))
    with zipfile.ZipFile(wheel) as archive:
        remove_metadata(Path(paths.PROJECT), archive)
        shadows = set(find_shadows(Path(paths.PROJECT), archive))
    os.makedirs(paths.TEST_FOLDER)
    for source in request.sources:
        origin, destination = Path(request.shell["folder"], source), Path(paths.TEST_FOLDER, source)
        if not origin.exists():
            raise StepFailed(f"'test-sources' names {source}, which the copy of the project does not hold")
        destination.parent.mkdir(parents=True, exist_ok=True)
        copy_tree(str(origin := origin.resolve()), str(destination))
        copied = [it.relative_to(origin) for it in shadows if it.is_relative_to(origin)]
        shadows.update(destination.resolve() / it for it in copied)

    # Not as sitecustomize, which a project may have of its own.
    with (site_packages(paths.VENV) / "truewheel.pth").open("a") as file:
        file.write(write_hooks(paths.STARTUP, paths.TEST_REPORTS, shadows, system))
    if request.command:
        run_command(request.command, paths.TEST_FOLDER, env)
    for name, command in request.afterwards.items():
        step(name)
        run_command(command, request.shell["folder"], env)


def write_hooks(folder: str, reports: str, shadows: set[Path], system: System) -> str:
    """Returns the line of Python that turns them on."""
    os.makedirs(reports)
    for file, name in (protocol.TEST_HOOKS | {system.PARENTS: "parents"}).items():
        shutil.copy(Path(__file__).parents[1] / f"hooks/{file}.py", f"{folder}/_truewheel_{name}.py")
    settings = (system.path(reports), system.path(f"{paths.PARTS}/"), frozenset(map(system.path, shadows)))
    Path(folder, "tests").write_bytes(marshal.dumps(settings))
    return f"import _truewheel_tests; _truewheel_tests.install({system.path(f'{folder}/tests')!r})\n"
