"""`truewheel.build`.

The work is done in a process of its own, by `cli.answer`. A build sets variables, runs event loops and waits for its
children, and py-rattler's threads can crash an interpreter as it ends. None of that may reach the caller.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from typing import Literal

from truewheel.api.results import BuildResult
from truewheel.errors import Interrupted, MachineError, SettingsError, TruewheelError
from truewheel.text import clean

_Path = str | os.PathLike[str]
_LINES_KEPT = 20


def build(
    source: _Path = ".",
    *,
    configs: _Path | Iterable[_Path] = (),
    python: str | Iterable[str] = (),
    out: _Path | None = None,
    reports: _Path | None = None,
    sandbox: Literal["auto", "docker", "bwrap"] = "auto",
    jobs: int | None = None,
    test: bool = True,
    cache: bool = True,
    offline: bool = False,
    locked: bool = False,
    refresh: bool = False,
    timeout: int | str | None = None,
    gpus: int | str | None = None,
    scheduler: str | None = None,
    driver: Literal["truewheel", "cibuildwheel"] = "truewheel",
    dry_run: bool = False,
    progress: Callable[[str], object] | None = None,
) -> BuildResult:
    """Build, repair, audit and test the wheels of a project's folder or sdist, as `truewheel build` does.

    Each keyword is the command's flag of that name. Nothing is printed, but `progress` is called in this thread with
    each line that the command would show as it works.

    Unless every job passes, it raises a `TruewheelError`, whose `result` holds all that was done.
    """
    values = {"out": out, "reports": reports, "sandbox": sandbox, "jobs": jobs, "timeout": timeout, "gpus": gpus}
    values |= {"scheduler": scheduler, "driver": driver}
    switches = {"no-test": not test, "no-cache": not cache, "offline": offline, "locked": locked, "refresh": refresh}
    arguments = [
        *(f"--config={it}" for it in _texts("configs", configs)),
        *(f"--python={it}" for it in _texts("python", python)),
        *(f"--{name}={_text(it)}" for name, it in values.items() if it is not None),
        *(f"--{name}" for name, is_on in (switches | {"dry-run": dry_run}).items() if is_on),
    ]
    result, error = _ask([*arguments, "--", os.fspath(source)], progress)
    if error:
        error.result = result
        raise error
    return result


def _text(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _texts(keyword: str, given: object) -> list[str]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for value in values:
        # As a number, 3.10 is 3.1.
        if not isinstance(value, str | os.PathLike):
            error = SettingsError(f"{keyword} takes text, and {value!r} is none", hint="put it in quotes")
            error.result = BuildResult()
            raise error
    return list(map(_text, values))


def _ask(arguments: list[str], progress: Callable[[str], object] | None) -> tuple[BuildResult, TruewheelError | None]:
    # -P, since the current folder may be the project's, whose code must not run here.
    argv = [sys.executable, "-P", "-m", "truewheel.cli.answer", *arguments]
    said: deque[str] = deque(maxlen=_LINES_KEPT)
    with tempfile.TemporaryFile() as answer:
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=answer, stderr=subprocess.PIPE) as process:
            assert process.stderr
            try:
                for line in process.stderr:
                    said.append(text := clean(line.decode(errors="replace")).rstrip())
                    if progress:
                        progress(text)
            except BaseException:
                # It removes its sandboxes and its scratch folder before it ends.
                process.terminate()
                process.communicate()
                raise
        answer.seek(0)
        try:
            reply: tuple[BuildResult, TruewheelError | None] = pickle.load(answer)
        except (EOFError, pickle.UnpicklingError):
            if -process.returncode in (signal.SIGINT, signal.SIGTERM) or process.returncode == Interrupted.exit_status:
                return BuildResult(), Interrupted()
            message = f"the process that was building ended with status {process.returncode}"
            return BuildResult(), MachineError(message, excerpt="\n".join(said))
    return reply
