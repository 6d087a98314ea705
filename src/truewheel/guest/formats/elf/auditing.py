"""Running auditwheel in the guest's own process, where it was imported while the compilers ran."""

import importlib
import os
import re
import threading
import traceback
from collections.abc import Mapping

from ...shell import StepFailed, describe_status, run_command
from ...wrapper import tools

# It means the same without a shell.
_PLAIN = re.compile(r"auditwheel repair [-\w./+ ]+")
_MODULES = ("auditwheel.main", "auditwheel.repair", "auditwheel.wheel_abi")


def get_ready() -> None:
    threading.Thread(target=lambda: list(map(importlib.import_module, _MODULES))).start()


def run_repair_command(command: str, folder: str, env: Mapping[str, str]) -> None:
    if not _PLAIN.fullmatch(command):
        return run_command(command, folder, env)
    print(f"$ {command}", flush=True)
    before, first_folder = dict(os.environ), os.getcwd()
    os.environ.update(env)
    os.chdir(folder)
    try:
        status = tools.main(*command.split())
    except SystemExit as ending:
        status = int(bool(ending.code))
    except Exception:
        traceback.print_exc()
        status = 1
    finally:
        os.chdir(first_folder)
        os.environ.clear()
        os.environ.update(before)
    if status:
        raise StepFailed(f"the command {describe_status(status)}")
    return None
