"""A Python for Windows, under Wine. Its drive Z: is the whole sandbox."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import messages, paths, protocol
from ..shell import StepFailed

PARENTS = "parents_windows"
WINE = f"{paths.GUEST}/systems/wine.sh"
# For the programs that a command installs and then runs.
_NOT_FOUND = (
    f'() {{ if [[ -f $VIRTUAL_ENV/Scripts/$1.exe ]]; then exec {WINE} "$VIRTUAL_ENV/Scripts/$1.exe" "${{@:2}}"; fi; '
    'echo "$0: $1:" command not "found" >&2; return 127; }'
)


def create_environment(request: messages.Install) -> None:
    """With links in place of venv's launcher, which would double the number of processes."""
    top, prefix = Path(request.venv), Path(request.python)
    for folder in ("Scripts", "Lib/site-packages", "Include", "bin"):
        (top / folder).mkdir(parents=True)
    files = {it.name: it for glob in ("Library/bin/*.dll", "*.dll", "python*.exe") for it in prefix.glob(glob)}
    for name, file in files.items():
        if not name.startswith("api-ms-"):
            (top / "Scripts" / name).symlink_to(file)
    packages = json.loads((prefix / paths.INVENTORY / protocol.INVENTORY_FILE).read_bytes())
    version = next(it["version"] for it in packages if it["name"] == "python")
    settings = f"home = {path(prefix)}\ninclude-system-site-packages = false\nversion = {version}\n"
    (top / "pyvenv.cfg").write_text(settings)
    (top / "bin/python3").symlink_to(WINE)


def destination(environment: str, distribution: str) -> Mapping[str, Any]:
    scheme = dict.fromkeys(("purelib", "platlib"), f"{environment}/Lib/site-packages") | {
        "scripts": f"{environment}/Scripts",
        "data": environment,
        "headers": f"{environment}/Include/{distribution}",
    }
    return {"scheme_dict": scheme, "interpreter": path(f"{environment}/Scripts/python.exe"), "script_kind": "win-amd64"}


def link_programs(environment: str) -> None:
    for program in Path(environment).glob("Scripts/*.exe"):
        if not os.path.lexists(link := Path(environment, "bin", program.stem)):
            link.symlink_to(WINE)


def path(path: str | Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def prepare(env: Mapping[str, str]) -> dict[str, str]:
    done = subprocess.run([WINE, "--start"], env={"PATH": "/usr/bin", "LANG": "C.UTF-8", "HOME": paths.HOME})
    if done.returncode:
        raise StepFailed("Wine does not start in this sandbox")
    # A project's settings for Windows add to it in that system's way.
    search_path = env.get("PATH", "/usr/bin").replace(";", ":")
    return {**env, "PATH": search_path, "BASH_FUNC_command_not_found_handle%%": _NOT_FOUND}
