import os
import signal
import subprocess

import pytest

from support.command import OTHER_PYTHON, PYTHON, TRUEWHEEL, Outcome
from support.processes import is_running, wait_until


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_running(project, sandbox, number):
    duration = f"1000.{int.from_bytes(os.urandom(4))}"
    project.settings(before_build=f"trap '' INT TERM; sleep {duration} & sleep {duration}")
    argv = [*TRUEWHEEL, *project.arguments("--jobs=1", f"--python={PYTHON},{OTHER_PYTHON}", sandbox=sandbox)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        wait_until(lambda: is_running(duration) or process.poll() is not None)
        process.send_signal(number)
        output = process.communicate()[0]

    stopped = Outcome(process.returncode, output, project.out)
    assert stopped.status == 130, output
    assert "Traceback" not in output
    assert [job["outcome"] for job in stopped.run["jobs"]] == ["interrupted", "interrupted"]
    wait_until(lambda: not is_running(duration), seconds=10)
