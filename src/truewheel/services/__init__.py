"""What the host gives a sandbox that asks: each answer is pinned, and is the same when the job runs again."""

from collections.abc import Mapping

from truewheel.services.crates import CargoRegistry
from truewheel.services.downloads import Downloads
from truewheel.services.model import Replay, Scope, Service
from truewheel.services.python_index import PythonIndex
from truewheel.services.system_packages import SystemPackages
from truewheel.services.tools_for_tests import ToolsForTests

__all__ = ["SERVICES", "Replay", "Scope", "Service"]

SERVICES: Mapping[str, type[Service]] = {
    kind.name: kind for kind in (SystemPackages, PythonIndex, CargoRegistry, Downloads, ToolsForTests)
}
