"""Where a nightly version goes in an sdist, so that whoever builds from it gets that version."""

import copy

import tomli_w

from truewheel.guest.protocol import VERSION_MARK
from truewheel.source.project import Project


def sdist_arguments(project: Project, date: str) -> dict[str, str]:
    """For the guest's `repack`. A project with no table that can hold a version gets it in setup.py."""
    document = copy.deepcopy(project.pyproject)
    tools = document.get("tool", {})
    if not (table := document.get("project") or tools.get("poetry")):
        return {"date": date}
    table["version"] = VERSION_MARK
    if "dynamic" in table:
        table["dynamic"] = [name for name in table["dynamic"] if name != "version"]
    # scikit-build-core refuses a provider for a field that is not dynamic.
    tools.get("scikit-build", {}).get("metadata", {}).pop("version", None)
    if providers := tools.get("dynamic-metadata"):
        tools["dynamic-metadata"] = [it for it in providers if it.get("field", "version") != "version"]
    return {"date": date, "pyproject": tomli_w.dumps(document)}
