"""Virtual environments, made from wheels that the host has verified."""

import subprocess
import sys
import zipfile
from pathlib import Path

from .. import messages, paths
from ..shell import StepFailed
from ..systems import System, site_packages, system_of


def run(request: messages.Install) -> None:
    sys.path.insert(0, request.installer)
    (system := system_of(request.system)).create_environment(request)
    packages = site_packages(request.venv)
    if request.venv == paths.VENV:
        (packages / "truewheel.pth").write_text(f"{system.path(paths.STARTUP)}\n")
    wheels = sorted(Path(paths.WHEELS).glob("*.whl"))
    for wheel in wheels:
        install_wheel(wheel, request.venv, system)
    # The environment will be read-only, so that Python could never keep its bytecode.
    subprocess.run(
        [f"{request.native_python}/bin/python", "-I", "-X", "utf8", "-m", "compileall", "-qq", "-j0", packages]
    )
    if request.with_pip and not any(wheel.name.startswith("pip-") for wheel in wheels):
        # For hooks and tests that call it.
        pip = next(Path(request.native_python).glob("lib/python3*/ensurepip/_bundled/pip-*.whl"))
        install_wheel(pip, request.venv, system)


def install_wheel(wheel: Path, environment: str, system: System) -> None:
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    try:
        with WheelFile.open(wheel) as source:
            # Packages that share a namespace each ship its __init__.py.
            arguments = system.destination(environment, source.distribution)
            destination = SchemeDictionaryDestination(**arguments, overwrite_existing=True)
            installer.install(source, destination, {"INSTALLER": b"truewheel\n"})
    except (InstallerError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise StepFailed(f"cannot install {wheel.name}: {error}") from None
    system.link_programs(environment)
