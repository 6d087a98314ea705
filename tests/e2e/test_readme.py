"""The README's commands, as it shows them."""

import os
import re
import shutil
import subprocess
import venv

from support import machine
from support.command import TOP

# What these sessions run takes long, or is this very suite, so they stop short of it.
_CUT_SHORT = {"-s wheels": "--dry-run", "-s tests": "--collect-only -q"}


def test_every_command_works_in_a_copy_of_the_checkout(tmp_path):
    machine.quickest_sandbox()
    copy = shutil.copytree(TOP, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*", "wheelhouse", "dist"))
    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", (TOP / "README.md").read_text(encoding="utf-8")))
    for session, arguments in _CUT_SHORT.items():
        script = script.replace(session, f"{session} -- {arguments}")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "NOX_", "VIRTUAL_ENV"))}
    env["PATH"] = f"{tmp_path / 'venv/bin'}:{env['PATH']}"
    done = subprocess.run(["bash", "-exc", script], cwd=copy, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert sorted(wheel.stem.rpartition("_2_17_")[2] for wheel in copy.glob("wheelhouse/*.whl")) == [
        "aarch64",
        "x86_64",
    ]
    assert "This machine can build." in done.stdout
    assert "tests collected" in done.stdout
