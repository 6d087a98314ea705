"""All that the pipeline does beyond this machine's files. Tests replace it, to reach every decision without a build."""

from collections.abc import Callable
from dataclasses import dataclass

from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.pypi import PyPI
from truewheel.sandbox.choose import open_sandbox
from truewheel.sandbox.interface import Sandbox


@dataclass(frozen=True)
class Effects:
    sandbox: Callable[..., Sandbox] = open_sandbox
    conda: Callable[..., CondaForge] = CondaForge
    pypi: Callable[..., PyPI] = PyPI
