"""Running commands of the host's own."""

import subprocess

from .. import messages
from ..shell import StepFailed, describe_status


def run(request: messages.Run) -> None:
    for argv in request.commands:
        if status := subprocess.run(argv).returncode:
            raise StepFailed(f"{argv[0]} {describe_status(status)}")
