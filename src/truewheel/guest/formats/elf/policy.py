"""The symbol versions that a manylinux tag promises. The data is auditwheel's."""

import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

from ... import paths

SYSTEM_LIBRARY = "libstdc++.so.6"
# The symbols are old, but before that version the library threw these with another kind of error category.
CHANGED_IN = {"_ZTISt12system_error": "GLIBCXX_3.4.21", "_ZTISt12future_error": "GLIBCXX_3.4.21"}
_CXX_PREFIXES = ("GLIBCXX", "CXXABI")
# A tag lets a wheel expect these of a system. But conda-forge's are far newer, and no symbol version would show a
# function that the system's lack. libGL is not among them, since it must match the user's driver.
_UNVERSIONED = ("libglib-", "libgobject-", "libgthread-", "libexpat.", "libX", "libICE.", "libSM.")


def allowed_versions(platform: str) -> set[str]:
    """Of a tag such as `manylinux_2_17_x86_64`."""
    entries, machine = _policies_from(platform, _policies())
    return _versions(entries[0], machine)


def _versions(entry: dict[str, Any], machine: str) -> set[str]:
    by_prefix = entry["symbol_versions"].get(machine, {})
    return {f"{prefix}_{number}" for prefix, numbers in by_prefix.items() for number in numbers}


def adjust_auditwheel(platform: str, scratch: Path) -> None:
    """Within this process, any libstdc++ will do for that tag and later ones, and fewer libraries are the system's."""
    from auditwheel import policy
    from auditwheel.libc import Libc

    entries, machine = _policies_from(platform, policies := _policies())
    for older in (it for it in policies if it["priority"] > entries[0]["priority"]):
        changed = [name for name, version in CHANGED_IN.items() if version not in _versions(older, machine)]
        older["blacklist"].setdefault(SYSTEM_LIBRARY, []).extend(changed)
    for entry in entries:
        for prefix in _CXX_PREFIXES:
            del entry["symbol_versions"][machine][prefix]
    for entry in policies:
        entry["lib_whitelist"] = [name for name in entry["lib_whitelist"] if not _is_of_a_package(name)]
    (path := scratch / "policy.json").write_text(json.dumps(policies))
    policy._POLICY_JSON_MAP[Libc.GLIBC] = path


def _is_of_a_package(library: str) -> bool:
    return library.startswith(_UNVERSIONED) and Path(paths.part(paths.SYSTEM_PACKAGES), "lib", library).exists()


def _policies() -> list[dict[str, Any]]:
    return list(json.loads((resources.files("auditwheel") / "policy/manylinux-policy.json").read_bytes()))


def _policies_from(platform: str, policies: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """The tag's own and the later ones, with its machine."""
    name, machine = re.split(r"(?<=\d)_(?=[a-z])", platform, maxsplit=1)
    known = sorted((it for it in policies if machine in it["symbol_versions"]), key=lambda it: -it["priority"])
    return known[[it["name"] for it in known].index(name) :], machine
