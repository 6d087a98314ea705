"""Running a project's tests against its installed wheel."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

from . import paths, protocol
from .install import install_wheel, site_packages
from .shadows import remove_shadows
from .shell import StepFailed, copy_tree, evaluate, index_libraries, only_wheel, run_command, step

_PLUGIN = "_truewheel_pytest"


def run(request: protocol.Test, _reply: protocol.Reply) -> None:
    copy_tree(paths.VENV_TEMPLATE, paths.VENV)
    # Python 3.15 complains of a folder on its path that does not exist.
    os.makedirs(paths.STARTUP)
    copy_tree(paths.SOURCE, paths.PROJECT)
    if os.path.isdir(paths.CHECKOUT):
        # Its status tells only of a link in the checkout that is a folder in the sdist.
        subprocess.run(["cp", "-R", "-T", "--update=none", "--preserve=mode,timestamps", paths.CHECKOUT, paths.PROJECT])
    index_libraries(request.library_folders)
    env = evaluate(request.variables, request.assignments, request.project)
    if request.before_test:
        step("before-test")
        run_command(request.before_test, request.project, env)
        step("test")

    wheel = only_wheel(paths.WHEELS)
    install_wheel(wheel, paths.VENV)
    with zipfile.ZipFile(wheel) as archive:
        remove_shadows(Path(paths.PROJECT), archive)
    os.makedirs(paths.TEST_FOLDER)
    for source in request.sources:
        origin, destination = Path(request.project, source), Path(paths.TEST_FOLDER, source)
        if not origin.exists():
            raise StepFailed(f"'test-sources' names {source}, which the copy of the project does not hold")
        destination.parent.mkdir(parents=True, exist_ok=True)
        copy_tree(str(origin.resolve()), str(destination))

    os.makedirs(paths.TEST_REPORTS)
    shutil.copy(Path(__file__).with_name("pytest_plugin.py"), site_packages(paths.VENV) / f"{_PLUGIN}.py")
    env["PYTEST_PLUGINS"] = ",".join(filter(None, [env.get("PYTEST_PLUGINS"), _PLUGIN]))
    env["TRUEWHEEL_TEST_REPORTS"] = paths.TEST_REPORTS
    if request.command:
        run_command(request.command, paths.TEST_FOLDER, env)
    for name, command in request.afterwards.items():
        step(name)
        run_command(command, request.project, env)
