"""truewheel as its users get it."""

import subprocess
import sys
import venv
import zipfile

import pytest

from support import machine
from support.command import TOP


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # By way of the sdist, so that it is complete too.
    subprocess.run([sys.executable, "-m", "build", "--installer=uv", "-o", folder, TOP], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_package_its_configs_and_its_locks_alone(wheel):
    expected = {
        *(str(path.relative_to(TOP / "src")) for path in (TOP / "src/truewheel").rglob("*") if path.is_file()),
        *(
            f"truewheel/{name}/{path.name}"
            for name in ("build_configs", "toolchains")
            for path in (TOP / name).iterdir()
        ),
    }
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert shipped == {name for name in expected if "__pycache__" not in name}


@pytest.mark.slow
def test_mypy_sees_the_types_of_the_installed_wheel(wheel, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    zipfile.ZipFile(wheel).extractall(next(tmp_path.glob("venv/lib/*/site-packages")))
    (tmp_path / "use.py").write_text(
        "import truewheel\n"
        "try:\n    reveal_type(truewheel.build('.', python='3.12').wheels[0].path)\n"
        "except truewheel.JobError as error:\n    reveal_type(error.result.jobs[0].cached)\n"
        "truewheel.build(sandbox='vm')\ntruewheel.biuld\n"
    )
    mypy = [sys.executable, "-m", "mypy", "--strict", f"--python-executable={tmp_path}/venv/bin/python", "use.py"]
    lines = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    for line, expected in zip(lines, ['Path"', 'bool"', "[arg-type]", "[attr-defined]", "Found 2 errors"], strict=True):
        assert expected in line


@pytest.mark.slow
def test_pip_installs_a_working_command_from_the_wheel_and_from_git(wheel, project, tmp_path):
    if not (TOP / ".git").exists():
        machine.lacks("this is not a git checkout")
    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/truewheel"
    for requirement in (wheel, f"git+file://{TOP}"):
        subprocess.run([pip, "install", "-q", "--no-compile", requirement], check=True)
        subprocess.run([command, *project.arguments()], cwd=tmp_path, check=True)
        (built,) = project.out.glob("sample-2.0-*manylinux*.whl")
        built.unlink()
        subprocess.run([pip, "uninstall", "-q", "-y", "truewheel"], check=True)
        assert not command.exists()
