"""Which wheels of an output folder truewheel delivered, so that it can clear away old ones and touch nothing else."""

import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from truewheel.errors import SettingsError
from truewheel.files import replacing, sha256_of
from truewheel.guest.protocol import SBOM
from truewheel.plan.jobs import Job
from truewheel.results import JobResult, Wheel
from truewheel.source.outputs import SUPERSEDED, receipt_path
from truewheel.store.records import read_cached, write_cached


class _Receipt(msgspec.Struct):
    sha256: str
    project: str
    job: str
    label: str
    platform_tag: str


class Receipts:
    def __init__(self, out: Path, reports: Path) -> None:
        self._out = out
        self._superseded = reports / SUPERSEDED

    def write(self, job: Job, wheel: Path, sha256: str) -> None:
        write_cached(receipt_path(wheel), _Receipt(sha256, job.project, job.name, job.label, job.target.tag))

    def check_free(self, wheel: Path) -> None:
        """Before a wheel of this name is delivered. Reports may have been cleared away, but an SBOM still tells."""
        if (
            wheel.exists()
            and not _is_as_delivered(wheel, read_cached(receipt_path(wheel), _Receipt))
            and not _has_our_sbom(wheel)
        ):
            raise SettingsError(
                f"{wheel} is in the way, and truewheel did not write it", hint="move it, or choose another --out"
            )

    def supersede(self, results: Sequence[JobResult], jobs: Sequence[Job]) -> Iterator[str]:
        """Move away the earlier wheels that these results outdate, and say what is worth knowing."""
        delivered = {result.wheel.path: result.job.label for result in results if result.wheel}
        versions = {_release(path, label) for path, label in delivered.items()}
        by_name = {job.name: job for job in jobs}
        decided = [
            (by_name[name], result.wheel)
            for result in results
            if result.wheel or result.outcome in ("failed", "allowed failure")
            for name in (result.job.name, *result.serves)
        ]
        for wheel in sorted({*self._out.glob("[!.]*.whl"), *self._out.glob("[!.]*/*+*.whl")} - delivered.keys()):
            receipt = read_cached(receipt_path(wheel), _Receipt)
            release = _release(wheel, receipt.label if receipt else "")
            is_other_version = release not in versions and release[0] in dict(versions)
            is_redone = receipt and any(_stands_for(wheel, receipt, job, new) for job, new in decided)
            if (is_other_version or is_redone) and _is_as_delivered(wheel, receipt):
                yield f"{wheel} is from an earlier run, and was moved to {self._move(wheel).parent}"
            elif is_other_version and wheel.parent == self._out:
                yield f"{wheel} is of another version, and stays: truewheel has no record of writing it"

    def _move(self, wheel: Path) -> Path:
        # Another run into the same folder may be moving it too.
        with (
            suppress(FileNotFoundError),
            replacing(place := self._superseded / wheel.relative_to(self._out)) as partial,
        ):
            shutil.copyfile(wheel, partial)
        wheel.unlink(missing_ok=True)
        receipt_path(wheel).unlink(missing_ok=True)
        return place


def _stands_for(wheel: Path, receipt: _Receipt, job: Job, new: Wheel | None) -> bool:
    """Whether it is what the job gave earlier. An abi3 wheel is not outdated by a success on a later Python alone."""
    if (receipt.project, receipt.label) != (job.project, job.label):
        return False
    # A project's name is only a guess, and one setup.py may make several distributions.
    if new and _release(new.path, "")[0] != _release(wheel, "")[0]:
        return False
    if receipt.job == job.name:
        return True
    is_for_it = receipt.platform_tag == job.target.tag and job.target.rank(wheel.name, job.python)
    return bool(is_for_it) and (not new or receipt.job.startswith(f"{job.python.abi}-"))


def _release(wheel: Path, label: str) -> tuple[str, str]:
    """Its project, and its version without the label."""
    name, version, *_ = [*wheel.name.split("-"), ""]
    return canonicalize_name(name), version[: -len(label) - 1] if label else version


def _is_as_delivered(wheel: Path, receipt: _Receipt | None) -> bool:
    with suppress(OSError):
        return receipt is not None and not wheel.is_symlink() and sha256_of(wheel) == receipt.sha256
    return False


def _has_our_sbom(wheel: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        return any(name.endswith(f".dist-info/{SBOM}") for name in archive.namelist())
    return False
