"""Steps, commands and their environment."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import paths, protocol
from .systems import system_of

_EARLIEST_ZIP_TIME = 315532800
# Scripts take a system that has apk for one with musl. So it installs, but nothing that looks for it finds it.
_NOT_FOUND = (
    '() { if [[ "$* " =~ ^apk\\ (.*\\ )?(add|del|update|upgrade|cache)\\  ]]; '
    f'then shift; exec {paths.APK} "$@"; fi; '
    # In pieces, or a log that lists the variables would seem to report a missing program.
    'echo "$0: $1:" command not "found" >&2; return 127; }'
)


class StepFailed(Exception):
    def __init__(self, message: str, hint: str = "") -> None:
        self.message = message
        self.hint = hint


def step(name: protocol.Step) -> None:
    sys.stdout.flush()
    os.write(1, protocol.EVENT_MARK + f"{name}\n".encode())


def run_command(command: str, folder: str, env: Mapping[str, str]) -> None:
    print(f"$ {command}", flush=True)
    status = subprocess.run(["/bin/sh", "-c", command], cwd=folder, env=env).returncode
    if status:
        raise StepFailed(f"the command {describe_status(status)}")


def describe_status(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def copy_tree(source: str, destination: str) -> None:
    """Links stay links, and times are kept."""
    subprocess.run(["cp", "-R", "-T", "--preserve=mode,timestamps,links", source, destination], check=True)


def evaluate(shell: protocol.Shell) -> dict[str, str]:
    """The environment after the project's assignments, with the libraries of this moment in the loader's cache."""
    index_libraries(shell["library_folders"])
    for expected in (paths.HOME, *paths.LOCAL_FOLDERS):
        os.makedirs(expected, exist_ok=True)
    if os.path.isdir(paths.CUDA_HOME) and not os.path.lexists(paths.USUAL_CUDA_HOME):
        os.symlink(paths.CUDA_HOME, paths.USUAL_CUDA_HOME)
    return variables(shell, shell["folder"])


def variables(shell: protocol.Shell, folder: str) -> dict[str, str]:
    env = {"BASH_FUNC_command_not_found_handle%%": _NOT_FOUND} | shell["variables"] | shell["passed"]
    if any(re.search(r"\$\(|`", word) for _, word in shell["assignments"]):
        env = system_of(shell["system"]).prepare(env)
    for name, word in shell["assignments"]:
        # Any user of the host can read a program's arguments, and the word may hold a secret.
        script = {"_SCRIPT": f'unset _SCRIPT; {name}={word} && printf %s "${name}"'}
        argv = ["/bin/sh", "-c", 'eval "$_SCRIPT"']
        done = subprocess.run(argv, cwd=folder, env=env | script, stdout=subprocess.PIPE)
        if done.returncode:
            raise StepFailed(f"cannot evaluate the variable {name}={word}")
        env[name] = os.fsdecode(done.stdout)
    return system_of(shell["system"]).prepare(_with_index(env))


def _with_index(env: Mapping[str, str]) -> dict[str, str]:
    """Installers use the host's index alone. The host knows of the others that the project names."""
    elsewhere = ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX_URL")
    kept = {
        name: value
        for name, value in env.items()
        if name not in elsewhere and not (name in ("PIP_FIND_LINKS", "UV_FIND_LINKS") and "http" in value)
    }
    # UV_INDEX comes before the indexes of uv's files, and UV_DEFAULT_INDEX replaces the public one.
    return kept | dict.fromkeys(("PIP_INDEX_URL", "UV_INDEX", "UV_DEFAULT_INDEX"), f"{paths.RELAY}/pypi/")


def epoch(env: Mapping[str, str]) -> int:
    """The time of an archive's members."""
    return max(int(env.get("SOURCE_DATE_EPOCH") or protocol.EPOCH), _EARLIEST_ZIP_TIME)


def index_libraries(folders: Sequence[str] = ()) -> None:
    """Write the loader's cache, which `ctypes.util.find_library` reads too."""
    Path("/etc/ld.so.conf").write_text("".join(f"{folder}\n" for folder in ("/lib64", *folders)))
    subprocess.run(["/sbin/ldconfig", "-X"], check=True, capture_output=True)


def check_member(archive: Path, name: str) -> None:
    if name.startswith("/") or ".." in name.split("/"):
        raise StepFailed(f"{archive.name} is refused: its member '{name}' would land outside its folder")


def only_wheel(folder: str, maker: str = "the host") -> Path:
    wheels = sorted(Path(folder).glob("*.whl"))
    if len(wheels) != 1:
        raise StepFailed(f"{maker} left {len(wheels)} wheels in {folder}, where one was expected")
    return wheels[0]
