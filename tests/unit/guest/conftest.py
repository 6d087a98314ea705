import os
import subprocess
import sys
from pathlib import Path

import pytest

from truewheel.cases import read_runs
from truewheel.guest.systems import linux
from truewheel.guest.tasks.test import write_hooks


@pytest.fixture
def record(write, tmp_path):
    """Runs a shell command among the files, with the tests' hooks on. Returns what each runner wrote down."""

    def record(command, files, hidden=(), **wishes):
        project, hooks = write(files), write({"sitecustomize.py": ""}, "hooks")
        line = write_hooks(str(hooks), str(tmp_path / "reports"), {project / name for name in hidden}, linux, wishes)
        (hooks / "sitecustomize.py").write_text(line)
        env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run(command, shell=True, cwd=project, env=env | {"PYTHONPATH": f"{hooks}:{tmp_path}/wheel"})
        return read_runs(tmp_path / "reports")

    return record
