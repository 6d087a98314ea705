"""Virtual environments, made from wheels that the host has verified."""

import compileall
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from .. import paths, protocol
from ..shell import StepFailed


def run(request: protocol.Install) -> None:
    sys.path.insert(0, request.installer)
    venv.create(request.venv, symlinks=True)
    Path(request.venv, "bin/python").unlink()
    Path(request.venv, "bin/python").symlink_to(f"{request.python}/bin/python")
    settings = Path(request.venv, "pyvenv.cfg")
    settings.write_text(settings.read_text().replace(sys.base_prefix, request.python))
    if request.venv == paths.VENV:
        (site_packages(request.venv) / "truewheel.pth").write_text(f"{paths.STARTUP}\n")
    wheels = sorted(Path(paths.WHEELS).glob("*.whl"))
    for wheel in wheels:
        install_wheel(wheel, request.venv)
    # The environment will be read-only, so that Python could never keep its bytecode.
    compileall.compile_dir(f"{request.venv}/lib", quiet=2, workers=0)
    if request.with_pip and not any(wheel.name.startswith("pip-") for wheel in wheels):
        # For hooks and tests that call it.
        install_wheel(next(Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled").glob("pip-*.whl")), request.venv)


def site_packages(environment: str) -> Path:
    return Path(sysconfig.get_path("purelib", "posix_prefix", {"base": environment}))


def install_wheel(wheel: Path, environment: str) -> None:
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    try:
        with WheelFile.open(wheel) as source:
            scheme = dict.fromkeys(("purelib", "platlib"), str(site_packages(environment))) | {
                "scripts": f"{environment}/bin",
                "data": environment,
                "headers": f"{environment}/include/site/python3.{sys.version_info.minor}/{source.distribution}",
            }
            # Packages that share a namespace each ship its __init__.py.
            destination = SchemeDictionaryDestination(
                scheme, f"{environment}/bin/python", "posix", overwrite_existing=True
            )
            installer.install(source, destination, {"INSTALLER": b"truewheel\n"})
    except (InstallerError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise StepFailed(f"cannot install {wheel.name}: {error}") from None
