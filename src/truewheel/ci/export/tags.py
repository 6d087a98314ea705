"""Patterns for the tags that a release accepts. None can tell all that is a version, so the first job checks too."""

import re

from truewheel.ci.export.model import Release


def globs(release: Release) -> list[str]:
    """GitHub's, in which `?` and `+` repeat what precedes them, and brackets hold only letters and digits."""
    prefix = re.sub(r"[*?+\[\]!\\]", r"\\\g<0>", release.tag_prefix or "")
    plain = [f"{prefix}[0-9]*", f"{prefix}[vV][0-9]*"]
    if release.tag_prefix is not None:
        return plain
    names = [re.sub("[a-z]", lambda it: f"[{it[0]}{it[0].upper()}]", name) for name in release.tag_names]
    # One pattern cannot ask for one of three characters, so a name of several words is given with each.
    spellings = dict.fromkeys(name.replace("-", joint) for name in names for joint in "-_.")
    return plain + [f"{name}{separator}[vV]?[0-9]*" for name in spellings for separator in release.tag_separators]


def regex(release: Release) -> str:
    """GitLab's, between its slashes."""
    if release.tag_prefix is None:
        names = "|".join(name.replace("-", "[-_.]+") for name in release.tag_names)
        return f"/^(({names})[{_escaped(release.tag_separators)}])?v?[0-9]/i"
    return f"/^{_escaped(release.tag_prefix)}[vV]?[0-9]/"


def branch_regex(glob: str) -> str:
    """GitLab's, for a glob as GitHub reads it."""
    meanings = {"**": ".*", "*": r"[^\/]*", "?": "?", "+": "+"}
    parts = re.findall(r"\*\*|\[[\w-]+\]|\\?.", glob)
    return "/^" + "".join(meanings.get(it) or (it if it[0] == "[" else _escaped(it[-1])) for it in parts) + "$/"


def _escaped(text: str) -> str:
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", text)
