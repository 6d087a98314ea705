"""Commands that need a network, and the settings that replace them."""

import re

_START = r"(?:^|[;&|({\n]|\b(?:then|do|else|sudo(?:\s+-\w+)*)\s)\s*(?:\w+=\S*\s+)*(?:/usr/bin/)?"
_SYSTEM_INSTALL = re.compile(
    _START + r"(yum|dnf|microdnf|apt|apt-get|apk|zypper|conda|mamba|micromamba)\s+(?:-\S+\s+)*"
    r"(?:install|add|update|upgrade|groupinstall)\b"
)
_DOWNLOAD = re.compile(_START + r"(curl|wget|git clone|git fetch|rustup)\b")

CONDA_ADVICE = (
    "name libraries in 'system-packages' and programs in 'build-tools' (for the tests, 'test-tools'); "
    "they come from conda-forge"
)
DOWNLOAD_ADVICE = f"put the files in the project, or {CONDA_ADVICE}"


def advice(key: str, command: str) -> str:
    """What to set instead, if a hook or another command reaches for the network."""
    override = f"Then set '{key}' in [tool.truewheel] to what remains of it, or to \"\""
    if match := _SYSTEM_INSTALL.search(command):
        return f"'{key}' calls {match[1]}, which cannot work offline: {CONDA_ADVICE}. {override}"
    if match := _DOWNLOAD.search(command):
        return f"'{key}' calls {match[1]}, which cannot work offline: {DOWNLOAD_ADVICE}. {override}"
    return ""


def is_hopeless(command: str) -> bool:
    """It certainly calls a system package manager, and certainly fails with it."""
    return bool(_SYSTEM_INSTALL.search(command)) and not re.search(r"[;\n|]", command)
