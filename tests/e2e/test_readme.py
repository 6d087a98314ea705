"""The README's commands, as it shows them."""

import os
import shutil
import subprocess
import venv

import pytest

from support import machine, manual
from support.command import TOP

# What these sessions run takes long, or is this very suite, so they stop short of it.
_CUT_SHORT = {"-s wheels": "--dry-run", "-s tests": "--collect-only -q"}


@pytest.mark.slow
def test_every_command_works_in_a_copy_of_the_checkout(tmp_path):
    sandbox = f"--sandbox={machine.quickest_sandbox()}"
    copy = shutil.copytree(TOP, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*", "wheelhouse", "dist"))
    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    blocks = manual.blocks(manual.README)
    script = "".join(block.text for block in blocks if block.language == "sh")
    script = script.replace("truewheel build", f"truewheel build {sandbox}")
    for session, arguments in {**_CUT_SHORT, "-s example": sandbox}.items():
        script = script.replace(session, f"{session} -- {arguments}")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "NOX_", "VIRTUAL_ENV"))}
    env["PATH"] = f"{tmp_path / 'venv/bin'}:{env['PATH']}"

    done = subprocess.run(["bash", "-exc", script], cwd=copy, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert manual.lines_not_printed(blocks, done.stdout + done.stderr) == []
    assert sorted(wheel.stem.rpartition("_2_17_")[2] for wheel in copy.glob("wheelhouse/*.whl")) == [
        "aarch64",
        "x86_64",
    ]
    assert "This machine can build." in done.stdout
    assert "tests collected" in done.stdout
