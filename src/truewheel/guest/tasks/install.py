"""Virtual environments, made from wheels that the host has verified."""

import subprocess
import sys
import zipfile
from pathlib import Path

from .. import paths, protocol
from ..shell import StepFailed


def run(request: protocol.Install) -> None:
    sys.path.insert(0, request.installer)
    python = [f"{request.native_python}/bin/python", "-I", "-X", "utf8"]
    subprocess.run([*python, "-c", f"import venv; venv.create({request.venv!r}, symlinks=True)"], check=True)
    Path(request.venv, "bin/python").unlink()
    Path(request.venv, "bin/python").symlink_to(f"{request.python}/bin/python")
    settings = Path(request.venv, "pyvenv.cfg")
    settings.write_text(settings.read_text().replace(request.native_python, request.python))
    if request.venv == paths.VENV:
        (site_packages(request.venv) / "truewheel.pth").write_text(f"{paths.STARTUP}\n")
    wheels = sorted(Path(paths.WHEELS).glob("*.whl"))
    for wheel in wheels:
        install_wheel(wheel, request.venv)
    # The environment will be read-only, so that Python could never keep its bytecode.
    subprocess.run([*python, "-m", "compileall", "-qq", "-j0", f"{request.venv}/lib"])
    if request.with_pip and not any(wheel.name.startswith("pip-") for wheel in wheels):
        # For hooks and tests that call it.
        install_wheel(next(Path(request.native_python).glob("lib/python3*/ensurepip/_bundled/pip-*.whl")), request.venv)


def site_packages(environment: str) -> Path:
    """The environment may be of another Python than the guest's own."""
    return min(Path(environment).glob("lib/python3.*/site-packages"))


def install_wheel(wheel: Path, environment: str) -> None:
    import installer
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    packages = site_packages(environment)
    try:
        with WheelFile.open(wheel) as source:
            scheme = dict.fromkeys(("purelib", "platlib"), str(packages)) | {
                "scripts": f"{environment}/bin",
                "data": environment,
                "headers": f"{environment}/include/site/{packages.parent.name.rstrip('t')}/{source.distribution}",
            }
            # Packages that share a namespace each ship its __init__.py.
            destination = SchemeDictionaryDestination(
                scheme, f"{environment}/bin/python", "posix", overwrite_existing=True
            )
            installer.install(source, destination, {"INSTALLER": b"truewheel\n"})
    except (InstallerError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise StepFailed(f"cannot install {wheel.name}: {error}") from None
