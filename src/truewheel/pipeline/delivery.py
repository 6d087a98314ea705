"""Putting finished wheels in the output folder."""

import shutil
from pathlib import Path

from packaging.utils import canonicalize_name

from truewheel.errors import JobError
from truewheel.files import replacing, sha256_of
from truewheel.plan.jobs import Job
from truewheel.results import Wheel


class Delivery:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._writers: dict[Path, str] = {}

    def earlier_wheels(self, job: Job) -> list[Path]:
        """Those in the output folder that this job would have replaced."""
        found = (self._out / job.label).glob(f"*-{job.python.abi}-manylinux*_{job.target.name}.whl")
        return [
            path
            for path in found
            if canonicalize_name(path.name.partition("-")[0]) == job.project and path not in self._writers
        ]

    def deliver(self, job: Job, wheel: Path) -> Wheel:
        path = self._out / job.label / wheel.name
        if (writer := self._writers.setdefault(path, job.name)) != job.name:
            raise JobError(f"{writer} has written {path} already", hint="two jobs must not give a wheel the same name")
        with replacing(path) as partial:
            shutil.copyfile(wheel, partial)
        python, abi, platforms = wheel.stem.split("-")[-3:]
        # The other platforms of a compressed tag are older spellings of this one.
        platform = max(platforms.split("."), key=lambda name: name.startswith("manylinux_"))
        return Wheel(path, f"{python}-{abi}-{platform}", wheel.stat().st_size, sha256_of(wheel))
